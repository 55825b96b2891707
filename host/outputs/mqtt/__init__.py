"""Events for home automation, through an MQTT broker."""
