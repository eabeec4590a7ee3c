"""Parsing and formatting of `HOST:PORT` addresses."""

from typing import NamedTuple

from CataractAILib.errors import InputError

LOOPBACK = "127.0.0.1"


class Address(NamedTuple):
    """A TCP endpoint, in the form that `socket` accepts."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str | int) -> Address:
    """Parse `[HOST:]PORT`. The host defaults to the loopback interface."""
    host, _, port = str(text).strip().rpartition(":")
    if not port.isdecimal() or int(port) > 65535 or "/" in host:
        raise InputError(f"{text}: not an OpenIGTLink address; write HOST:PORT, such as 127.0.0.1:18944")
    return Address(host.strip("[]") or LOOPBACK, int(port))
