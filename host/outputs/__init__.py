"""Where what is heard goes: the terminal, files, plots and MQTT."""
