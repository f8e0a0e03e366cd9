"""WireGuard in namespaces, through wireguard-go, since a development machine's kernel may have none."""

import configparser
import os
import shutil

from tests.support.system import needs

needs_wireguard = needs("wg", "wireguard-go", "mount")

_IP = """#!/bin/sh
[ "$1 $2 $4 $5" = "link add type wireguard" ] && exec wireguard-go "$3" >/dev/null 2>&1
exec {ip} "$@"
"""
_ENTER = 'mkdir -p /run/wireguard && mount --bind "$0" /run/wireguard && exec "$@"'


def give_wireguard(network, host, folder):
    """Make `ip link add NAME type wireguard` work on a host, which gets a folder of its own for sockets."""
    sockets = folder / host.name
    programs = folder / f"{host.name}-bin"
    for each in (sockets, programs):
        each.mkdir()
    (programs / "ip").write_text(_IP.format(ip=shutil.which("ip")))
    (programs / "ip").chmod(0o755)
    host.prefix += (f"PATH={programs}:{os.environ['PATH']}", "sh", "-c", _ENTER, str(sockets))
    # wireguard-go ends when its socket goes.
    network.callback(shutil.rmtree, sockets)


def switch_on(host, conf, endpoint_address):
    """Do what an app does with a configuration: all traffic but the tunnel's own goes into the tunnel."""
    parsed = configparser.ConfigParser()
    parsed.read_string(conf)
    own, box = parsed["Interface"], parsed["Peer"]
    port = box["Endpoint"].rpartition(":")[2]
    host.ip("link add wg type wireguard")
    host.run(
        *("wg", "set", "wg", "private-key", "/dev/stdin", "fwmark", 1, "peer", box["PublicKey"]),
        *("endpoint", f"{endpoint_address}:{port}", "allowed-ips", box["AllowedIPs"].replace(" ", "")),
        input=own["PrivateKey"].encode(),
    )
    host.add_addresses("wg", *own["Address"].split(", "))
    host.ip(f"link set wg mtu {own['MTU']} up")
    for route in box["AllowedIPs"].split(", "):
        family = "-6" if ":" in route else "-4"
        host.ip(f"{family} route add {route} dev wg table 100")
        host.run("ip", family, "rule", "add", "not", "fwmark", 1, "table", 100, "priority", 100, check=False)
    host.run("sh", "-c", f"echo nameserver {own['DNS']} > /etc/resolv.conf")


def change_network(host, interface, gateway):
    """An app opens a new socket when its device joins another network."""
    host.ip(f"route replace default via {gateway} dev {interface} onlink")
    host.run("wg", "set", "wg", "listen-port", 0)
