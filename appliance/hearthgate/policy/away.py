"""Away from home: the devices that have a WireGuard tunnel to the box, and how they find it.

A *peer* is one key of one device. WireGuard takes a packet only if its source is its key's own address, so
that address is the device, whatever network or MAC it came by.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Network, ip_address

from hearthgate.errors import UserError
from hearthgate.policy.domains import canonical_ip, domain_from_input
from hearthgate.policy.network import Network
from hearthgate.policy.private_names import is_home_address, is_private_name

BOX_ADDRESS = IPv4Interface("10.177.0.1/16")
SUBNET = BOX_ADDRESS.network
# iOS sends IPv6 round a tunnel that has no IPv6 address. A private one also makes devices prefer IPv4.
SUBNET_V6 = IPv6Network("fd68:6761:7465::/64")
# This is the least that IPv6 allows, and it fits inside the mobile networks' own tunnels.
MTU = 1280
MAX_PEER_ID = SUBNET.num_addresses - 3
MAX_SILENCE_HOURS = 720
# Each box draws its own port, below those that Linux lends to outgoing connections.
DRAWN_PORTS = range(20000, 32768)
_PORTS = range(1024, 2**16)
_USUAL_WIREGUARD_PORT = 51820
_SUBNET_PREFIX = str(BOX_ADDRESS.ip).rsplit(".", 2)[0] + "."


@dataclass(frozen=True, slots=True)
class Peer:
    """One key of one device."""

    id: int
    """It gives the peer its addresses. No id is given out twice, so no address is either."""
    device_id: int
    public_key: str
    endpoint: str
    """The host and port that the device was told to connect to."""
    created: float

    @property
    def address(self) -> IPv4Address:
        return BOX_ADDRESS.ip + self.id

    @property
    def address_v6(self) -> IPv6Address:
        return SUBNET_V6[self.id + 1]


@dataclass(frozen=True, slots=True)
class Away:
    """How devices reach the box from outside. With no host, nothing has been set up."""

    host: str = ""
    """The home's dynamic DNS name, or its fixed public address."""
    port: int = 0
    silence_hours: int = 24
    """A filtered device that has been neither connected nor at home for this long raises an alert."""
    public_addresses: tuple[str, ...] | None = None
    """Where the host led when it was last looked up. None means that no answer has come yet."""
    peers: Mapping[str, Peer] = field(default_factory=dict)
    """By address."""

    @property
    def endpoint(self) -> str:
        return f"{self.host}:{self.port}"

    def peers_of(self, device_id: int) -> list[Peer]:
        return [peer for peer in self.peers.values() if peer.device_id == device_id]

    def is_home(self, address: str) -> bool:
        """Whether an address is a private one, or is the router's as the internet sees it."""
        return is_home_address(address) or address in (self.public_addresses or ())


def is_in_subnet(address: str) -> bool:
    """This compares text, since every DNS query asks."""
    return address.startswith(_SUBNET_PREFIX)


def parse_host(text: str) -> str:
    """Return the name or the IPv4 address that a parent meant, or raise `UserError`."""
    if not text.strip():
        raise UserError("Give your home's name on the internet, such as smiths.duckdns.org.")
    if "@" in text:
        raise UserError("That looks like an email address. Give a name such as smiths.duckdns.org.")
    host = domain_from_input(text)
    if canonical_ip(host):
        address = ip_address(host)
        if address.version == 6:
            raise UserError("Give a name or an IPv4 address, since many networks have no IPv6.")
        is_private = is_home_address(host) or address.is_multicast or address.is_unspecified
    else:
        is_private = is_private_name(host)
    if is_private:
        raise UserError(f"{host} cannot be reached from the internet. Give your home's public name.")
    if port := re.search(r":[0-9]+", text):
        raise UserError(f"Give the name without “{port[0]}”. The box picks a port, which you can change.")
    return host


def check_port(port: int) -> None:
    if port not in _PORTS:
        raise UserError(f"The port must be a number from {_PORTS[0]} to {_PORTS[-1]}.")
    if port == _USUAL_WIREGUARD_PORT:
        raise UserError(
            f"Choose a port other than {port}. Most VPNs use that one, and at home the box would take "
            "their connections for its own."
        )


def check_fit(network: Network | None) -> None:
    """Raise `UserError` if the home's addresses could be mistaken for the peers'."""
    if network and network.address.network.overlaps(SUBNET):
        raise UserError(f"Devices that are away from home use {SUBNET}, so the home cannot use it too.")
