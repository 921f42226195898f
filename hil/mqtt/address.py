"""A broker and a topic on it, as people write them in a rig file or as mqtt://user@host:port/topic."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from pydantic import Field, model_validator

from hil.errors import InputError
from hil.settings import Settings

DISCOVERY = "homeassistant"
BIRTH = f"{DISCOVERY}/status"
"""The topic on which Home Assistant announces that it has started."""
PASSWORD_VARIABLE = "HIL_MQTT_PASSWORD"
LONGEST_TOPIC = 200
_CA_NEEDS_TLS = "a CA file is of use only with TLS: set `tls: true`, or in an address mqtts://"
_FORM = "write it as mqtt://USER@HOST:PORT/TOPIC, or mqtts:// for TLS; USER and PORT may be left out"


class Broker(Settings):
    host: str = Field(default="localhost", min_length=1)
    port: int | None = Field(default=None, ge=1, le=65535)
    """The port: by default 1883, or 8883 with TLS."""
    username: str | None = None
    """The user name. Its password is taken from the environment variable HIL_MQTT_PASSWORD."""
    tls: bool = False
    ca_file: Path | None = None
    """The certificate that signed the broker's, where the system does not trust it."""

    @model_validator(mode="before")
    @classmethod
    def _is_no_url(cls, given: object) -> object:
        """Refuse a URL without repeating it, as it may hold a password."""
        if isinstance(given, str) or (isinstance(given, dict) and {"@", "/"} & set(str(given.get("host")))):
            raise ValueError(
                "should be keys such as `host: broker.lab`, `port`, `username` and `tls`, and no URL; "
                f"a password goes in {PASSWORD_VARIABLE}"
            )
        return given

    @model_validator(mode="after")
    def _has_tls_for_its_ca(self) -> Self:
        if self.ca_file is not None and not self.tls:
            raise ValueError(_CA_NEEDS_TLS)
        return self


@dataclass(frozen=True)
class Address:
    broker: Broker
    topic: str


def parse_address(url: str, ca_file: str | Path | None = None, broker: Broker | None = None) -> Address:
    """Return a URL's address, or a bare topic's on `broker`. Errors omit it: it may hold a password."""
    if ":" in url.split("://", 1)[-1].rpartition("@")[0]:
        raise InputError(f"a password does not belong in an MQTT address: put it in {PASSWORD_VARIABLE}")
    if broker and "://" not in url:
        topic = url
    else:
        broker, topic = _split(url)
    if ca_file is not None:
        if not broker.tls:
            raise InputError(_CA_NEEDS_TLS)
        broker = broker.model_copy(update={"ca_file": Path(ca_file)})
    topic = topic.rstrip("/")
    if not topic:
        raise InputError(f"the MQTT address names no topic: {_FORM}")
    if len(topic) > LONGEST_TOPIC or not topic.isprintable() or topic[0] == "$" or {"+", "#"} & set(topic):
        raise InputError(
            f"an MQTT topic has up to {LONGEST_TOPIC} printable characters, no + or #, and no $ at its start"
        )
    if topic == DISCOVERY:
        raise InputError(f"the MQTT topic {BIRTH} is Home Assistant's own: choose another than {DISCOVERY}")
    return Address(broker, topic)


def _split(url: str) -> tuple[Broker, str]:
    try:
        parts = urlsplit(url, allow_fragments=False)
        if parts.scheme in ("mqtt", "mqtts") and parts.hostname and not parts.query:
            parts.hostname.encode("idna")
            user = unquote(parts.username) if parts.username else None
            broker = Broker(host=parts.hostname, port=parts.port, username=user, tls=parts.scheme == "mqtts")
            return broker, unquote(parts.path[1:])
    except ValueError:
        pass
    raise InputError(f"the MQTT address cannot be read: {_FORM}")
