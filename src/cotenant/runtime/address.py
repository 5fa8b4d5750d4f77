"""An address to listen on."""

from typing import NamedTuple

from cotenant.model.errors import BadValueError, quoted


class Address(NamedTuple):
    host: str  # empty for every interface
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and len(port) <= 5 and int(port) <= 65535):
        raise BadValueError(f"{quoted(text)} is not an address; write one like :8080, 127.0.0.1:8080 or [::1]:8080")
    return Address(host.removeprefix("[").removesuffix("]"), int(port))
