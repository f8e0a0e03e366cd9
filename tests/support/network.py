"""Hosts in network namespaces of the test's own making. Nothing in them can reach the real network."""

import ctypes
import os
import secrets
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from tests.support.system import needs

needs_namespaces = needs("ip", "nft", "curl", root=True)
CLONE_NEWNET = 0x40000000


class Host:
    def __init__(self, name):
        self.name = name
        # With no bus, nmcli and resolvectl cannot reach this machine's own daemons.
        self.prefix = ("ip", "netns", "exec", name, "env", "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/dev/null")

    def run(self, *command, check=True, **options):
        result = subprocess.run(
            [*self.prefix, *map(str, command)], capture_output=True, timeout=60, **options
        )
        assert not (check and result.returncode), result.stderr
        return result

    def ip(self, command):
        return self.run("ip", *command.split())

    def call(self, function, *arguments, **keywords):
        """Call from inside the namespace. Sockets and threads that are made there stay there."""

        def inside():
            with Path("/run/netns", self.name).open() as namespace:
                assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
            return function(*arguments, **keywords)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(inside).result()

    def add_addresses(self, interface, *addresses):
        for address in addresses:
            self.ip(f"addr add {address} dev {interface}" + (" nodad" if ":" in address else ""))

    def route_through(self, *gateways):
        for gateway in gateways:
            self.ip(f"route replace default via {gateway}")


class Network(ExitStack):
    def host(self, role):
        host = Host(f"hg-{role}-{os.getpid()}-{secrets.token_hex(2)}")
        subprocess.run(["ip", "netns", "add", host.name], check=True)
        self.callback(subprocess.run, ["ip", "netns", "delete", host.name], check=True)
        # `ip netns exec` mounts this over /etc/resolv.conf, so the host has a resolver of its own.
        (settings := Path("/etc/netns", host.name)).mkdir(parents=True)
        (settings / "resolv.conf").touch()
        self.callback(shutil.rmtree, settings)
        host.ip("link set lo up")
        host.run("sysctl", "-w", "net.ipv6.conf.default.accept_dad=0")
        return host

    def device_and_gateway(self):
        """Return two linked hosts: a device at 192.168.77.2, and one for the box at 192.168.77.1."""
        device = self.host("device")
        gateway = self.host("box")
        self.link(device, "eth0", gateway, "lan")
        device.add_addresses("eth0", "192.168.77.2/24")
        gateway.add_addresses("lan", "192.168.77.1/24")
        return device, gateway

    @staticmethod
    def link(first, first_interface, second, second_interface):
        first.ip(f"link add {first_interface} type veth peer name {second_interface} netns {second.name}")
        first.ip(f"link set {first_interface} up")
        second.ip(f"link set {second_interface} up")
