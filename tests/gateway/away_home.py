"""A home whose devices also reach the box from a mobile network, through real WireGuard tunnels."""

from contextlib import contextmanager

from tests.gateway.home import SITE, Home, dig
from tests.support.box import eventually
from tests.support.wireguard import give_wireguard, switch_on

NAME = "smiths.example.org"
PUBLIC = "203.0.113.9"
PORT = 25000
BOX = "10.177.0.1"
# The router forwards the port only for what comes from the mobile network.
PORT_FORWARD = f"""table ip router {{ chain forward_port {{
    type nat hook prerouting priority dstnat
    iifname "mobile*" ip daddr {PUBLIC} udp dport {PORT} dnat to 192.168.1.2
}}
}}"""


class AwayHome(Home):
    """Sam's phone and Alex's laptop are each known at home, and each has a twin on the mobile network."""

    def host(self, role):
        host = super().host(role)
        if role not in ("router", "switch"):
            give_wireguard(self, host, self.folder)
        return host

    def build(self):
        super().build().apply()
        self.subnet = "192.168.177" if self.topology == "inline" else "192.168.1"
        self.box_at_home = "192.168.177.1" if self.topology == "inline" else "192.168.1.2"
        self.router.add_addresses("eth0", f"{PUBLIC}/32")
        self.router.run("sysctl", "-w", "net.ipv4.ip_forward=1")
        self.router.run("nft", "-f", "-", input=PORT_FORWARD.encode())
        self.dns.add(NAME, "A", PUBLIC)
        self.box.run("profile", "add", "Sam", "--preset", "child")
        self.box.run("profile", "add", "Alex", "--preset", "adult")
        self.phone_at_home = self.at_home(10, "phone", "Sam")
        self.laptop_at_home = self.at_home(11, "laptop", "Alex")
        self.before = self.listeners(), self.gateway.run("nft", "list", "ruleset").stdout
        self.box.run("away", "set", NAME, "--port", PORT)
        eventually(lambda: self.box.json("away", "status")["public_addresses"])
        self.phone, self.laptop = self.on_mobile(1), self.on_mobile(2)
        self.confs = {name: self.box.run("away", "add", name, "--conf") for name in ("phone", "laptop")}
        self.apply()
        self.state_at_first = self.box.json("away", "status")["state"]
        switch_on(self.phone, self.confs["phone"], PUBLIC)
        switch_on(self.laptop, self.confs["laptop"], PUBLIC)
        eventually(lambda: dig(self.laptop, "adult.test") == SITE)
        return self

    def at_home(self, number, name, owner):
        device = self.host(name)
        self.plug(device, "eth0")
        mac = f"02:00:00:00:00:{number}"
        device.ip(f"link set eth0 address {mac}")
        device.add_addresses("eth0", f"{self.subnet}.{number}/24")
        device.route_through(self.box_at_home)
        device.run("sh", "-c", f"echo nameserver {self.box_at_home} > /etc/resolv.conf")
        self.box.run("device", "set", mac, "--name", name, "--profile", owner)
        return device

    def on_mobile(self, number):
        device = self.host("mobile")
        self.link(device, "cell", self.router, f"mobile{number}")
        self.router.add_addresses(f"mobile{number}", f"198.51.100.{4 * number + 1}/30")
        device.add_addresses("cell", f"198.51.100.{4 * number + 2}/30")
        device.route_through(f"198.51.100.{4 * number + 1}")
        return device

    def listeners(self):
        return self.gateway.run("sh", "-c", "ss -uln; ip -brief link", text=True).stdout

    def key(self, name):
        return next(row for row in self.box.json("away", "list") if row["device"] == name)

    def curl(self, device, url, *options):
        return device.run(
            "curl", "-s", "-m", 5, "--cacert", self.box.ca_file, *options, url, check=False
        ).stdout

    @contextmanager
    def meanwhile(self, change, undo):
        self.set(*change)
        try:
            yield
        finally:
            self.set(*undo)
