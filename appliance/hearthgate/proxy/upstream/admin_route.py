"""Connections that the proxy makes to the box's own admin site on a device's behalf."""

from dataclasses import dataclass

from hearthgate.policy.domains import BOX_DOMAIN, CHECK_DOMAIN
from hearthgate.system.lan import is_loopback, own_addresses


@dataclass(frozen=True, slots=True)
class AdminSite:
    listen: str
    ports: tuple[int, ...]

    @property
    def address(self) -> str:
        return "127.0.0.1" if self.listen in ("0.0.0.0", "::") else self.listen

    @staticmethod
    def is_named(host: str) -> bool:
        return host in (BOX_DOMAIN, CHECK_DOMAIN)

    def is_at(self, address: str, port: int) -> bool:
        if port not in self.ports:
            return False
        if self.listen in ("0.0.0.0", "::"):
            return is_loopback(address) or address in own_addresses()
        return address == self.listen
