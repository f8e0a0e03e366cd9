"""The box's own address and route. Each change is noted in a file, so that a rollback can undo it."""

import json
import socket
from ipaddress import IPv4Interface
from pathlib import Path

from hearthgate.errors import UserError
from hearthgate.gateway.system import attempt, read, run, update
from hearthgate.policy.network import Network, Topology
from hearthgate.system.lan import system_nameservers

# Ahead of a DHCP client's route, without replacing one that the system has.
ROUTE_METRIC = 7
_PLACE = "place"
# By the name of the note, which holds the arguments. The uninstall script reads `address` too.
_UNDO = {
    "resolver": "resolvectl revert {}",
    "route": "ip route delete {}",
    "address": "ip address delete {}",
    "unmanaged": "nmcli device set {} managed yes",
}


def link_commands(network: Network) -> list[list[str]]:
    lan = network.lan
    commands = [
        f"ip address replace {_address(network)}",
        f"ip link set {lan} up",
        # A redirect would tell devices to use the router directly.
        f"sysctl -q -w net/ipv4/conf/all/send_redirects=0 net/ipv4/conf/{lan}/send_redirects=0",
        "sysctl -q -w net/ipv4/ip_forward=1",
    ]
    if network.router:
        commands.append(f"ip route replace {_route(network)}")
    return [command.split() for command in commands]


def undo_earlier_choice(network: Network | None, folder: Path) -> None:
    place = f"{_address(network)} {network.router}" if network else "off"
    if read(folder / _PLACE) != place:
        for name, command in _UNDO.items():
            if arguments := read(folder / name):
                attempt(*command.format(arguments).split())
                (folder / name).unlink()
        update(folder / _PLACE, place)


def set_up_links(network: Network, folder: Path) -> None:
    present = [name for _, name in socket.if_nameindex()]
    for interface in (network.lan, network.uplink):
        if interface not in present:
            raise UserError(f"There is no interface {interface}. The box has {', '.join(present)}.")
    if network.topology is not Topology.ONE_ARMED:
        subnet = network.address.network
        if any(each.network.overlaps(subnet) for each in _addresses_of(network.uplink)):
            raise UserError(f"The router uses {subnet} too. Choose another address.")
        update(folder / "unmanaged", network.lan)
        attempt("nmcli", "device", "set", network.lan, "managed", "no")
    if network.topology is Topology.HOTSPOT:
        attempt("rfkill", "unblock", "wlan")
    # An address that the box had already may be the only way to reach it.
    if network.address not in _addresses_of(network.lan):
        update(folder / "address", _address(network))
    if network.router:
        update(folder / "route", _route(network))
    for command in link_commands(network):
        run(command)
    if network.router and not system_nameservers():
        # With the router's DHCP off, nothing else tells the system whom to ask for its time server.
        update(folder / "resolver", network.lan)
        attempt("resolvectl", "dns", network.lan, str(network.router))


def _address(network: Network) -> str:
    return f"{network.address} dev {network.lan}"


def _route(network: Network) -> str:
    """systemd-networkd drops any route that is not marked static when it restarts."""
    return f"default via {network.router} dev {network.lan} proto static metric {ROUTE_METRIC}"


def _addresses_of(interface: str) -> list[IPv4Interface]:
    links = json.loads(run(["ip", "-json", "-4", "address", "show", "dev", interface]))
    return [IPv4Interface((each["local"], each["prefixlen"])) for link in links for each in link["addr_info"]]
