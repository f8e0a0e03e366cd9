"""How the box sits in the network, and what the firewall should do with each device."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from ipaddress import IPv4Address, IPv4Interface
from typing import NamedTuple

from hearthgate.errors import UserError
from hearthgate.policy.decisions import cut_off
from hearthgate.policy.domains import canonical_mac
from hearthgate.policy.household import Mode, Policy

OWN_SUBNET = "192.168.177.1/24"


class Topology(StrEnum):
    HOTSPOT = "hotspot"
    INLINE = "inline"
    ONE_ARMED = "beside"


_DEFAULT_LAN = {Topology.HOTSPOT: "wlan0", Topology.INLINE: "eth1", Topology.ONE_ARMED: "eth0"}


@dataclass(frozen=True, slots=True)
class Network:
    """Every field has been checked to be safe in a firewall rule or a configuration file."""

    way: Topology
    lan: str
    uplink: str
    address: IPv4Interface
    """The box's, on the family's side."""
    router: IPv4Address | None = None
    ssid: str = ""
    passphrase: str = field(default="", repr=False)
    country: str = ""

    def as_fields(self) -> dict[str, str]:
        return {name: str(value) for name in self.__slots__ if (value := getattr(self, name))}


def parse_network(fields: Mapping[str, str | None]) -> Network:
    def checked(name: str, pattern: str, wanted: str, default: str = "") -> str:
        value = fields.get(name) or default
        if not re.fullmatch(pattern, value):
            raise UserError(f"The {name} must be {wanted}.")
        return value

    way = Topology(checked("way", "|".join(Topology), "hotspot, inline or beside"))
    lan, uplink = (
        checked(name, r"[A-Za-z0-9][A-Za-z0-9_.-]{0,14}", "an interface's name, such as eth0", default)
        for name, default in (("lan", _DEFAULT_LAN[way]), ("uplink", "eth0"))
    )
    try:
        address = IPv4Interface(fields.get("address") or ("" if way is Topology.ONE_ARMED else OWN_SUBNET))
        router = IPv4Address(fields.get("router") or "") if way is Topology.ONE_ARMED else None
    except ValueError:
        raise UserError(
            "Give the box's address like 192.168.1.2/24, and beside the router its address too."
        ) from None
    subnet = address.network
    if not (address.is_private and 16 <= subnet.prefixlen <= 27 and subnet[0] < address.ip < subnet[-1]):
        raise UserError("The box's address must be a private one, with a prefix from /16 to /27.")
    if way is Topology.ONE_ARMED:
        if router not in subnet or router == address.ip:
            raise UserError("The router needs an address of its own in the box's subnet.")
        return Network(way, lan, lan, address, router)
    if lan == uplink:
        raise UserError("The family's side and the uplink must be two interfaces.")
    if way is Topology.INLINE:
        return Network(way, lan, uplink, address)
    ssid = fields.get("ssid") or ""
    if not (ssid.isprintable() and 0 < len(ssid.encode()) <= 32):
        raise UserError("The Wi-Fi name must be 1 to 32 bytes of text.")
    passphrase = checked("passphrase", r"[ -~]{8,63}", "8 to 63 letters, digits or signs, without accents")
    country = checked("country", "[A-Za-z]{2}", "a two-letter code, such as GB").upper()
    return Network(way, lan, uplink, address, None, ssid, passphrase, "GB" if country == "UK" else country)


def network_of(policy: Policy) -> Network | None:
    fields = policy.settings.get("network")
    return parse_network(fields) if fields else None


class MacSets(NamedTuple):
    """MACs. Every other one, known or not, is filtered."""

    unfiltered: tuple[str, ...]
    cut_off: tuple[str, ...]


def mac_sets(policy: Policy, now: float) -> MacSets:
    unfiltered: list[str] = []
    stopped: list[str] = []
    for device in policy.devices.values():
        is_stopped = cut_off(policy, device, now)
        if is_stopped or device.mode is Mode.UNFILTERED:
            (stopped if is_stopped else unfiltered).extend(filter(None, map(canonical_mac, device.addresses)))
    return MacSets(tuple(unfiltered), tuple(stopped))
