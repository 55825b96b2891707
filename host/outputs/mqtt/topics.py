"""One board's topics, and how Home Assistant learns of them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from host.link.messages import label_id

ONLINE, OFFLINE = "online", "offline"


def slug(text: str) -> str:
    """Safe as one level of a topic. Text that had to change gains a digest, so that no two labels meet."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", text)
    return plain if plain == text else f"{plain.strip('_')}-{label_id(text):08x}"


@dataclass(frozen=True)
class Topics:
    node: str
    """Tells this board from every other on the broker."""
    name: str
    model: str
    labels: Sequence[str]
    has_level: bool = False

    @property
    def status(self) -> str:
        return f"earmark/{self.node}/status"

    def events(self, late: bool) -> str:
        return f"earmark/{self.node}/{'late' if late else 'event'}"

    def sound(self, label: str) -> str:
        return f"earmark/{self.node}/sound/{slug(label)}"

    @property
    def level(self) -> str:
        return f"earmark/{self.node}/level"

    def discovery(self, component: str, object_id: str) -> str:
        return f"homeassistant/{component}/earmark_{self.node}/{object_id}/config"

    def announcements(self) -> dict[str, str]:
        """Each sensor, by its discovery topic."""
        device = {
            "identifiers": [f"earmark_{self.node}"],
            "name": self.name,
            "manufacturer": "Earmark",
            "model": self.model,
        }
        sensors = {
            self.discovery("binary_sensor", slug(label)): {
                "name": label,
                "unique_id": f"earmark_{self.node}_{slug(label)}",
                "device_class": "sound",
                "state_topic": self.sound(label),
            }
            for label in self.labels
        }
        if self.has_level:
            sensors[self.discovery("sensor", "level")] = {
                "name": "Level",
                "unique_id": f"earmark_{self.node}_level",
                "unit_of_measurement": "dBFS",
                "state_class": "measurement",
                "state_topic": self.level,
            }
        common = {"availability_topic": self.status, "device": device, "origin": {"name": "Earmark"}}
        return {topic: json.dumps({**sensor, **common}) for topic, sensor in sensors.items()}
