"""Away from home in the booted image: the kernel's WireGuard, set up by the one-shot inside its sandbox."""

import json
from types import SimpleNamespace

import pytest

from tests.appliance.machine import SITE, UPLINK, patiently
from tests.appliance.steps import fetch, is_judged_explicit
from tests.support.network import Network
from tests.support.pictures import PHOTO
from tests.support.wireguard import give_wireguard, switch_on

PUBLIC = "203.0.113.20"
PORT = 25000
PORT_FORWARD = f"""table ip away {{ chain forward_port {{
    type nat hook prerouting priority dstnat
    ip daddr {PUBLIC} udp dport {PORT} dnat to {UPLINK}
}}
}}"""


@pytest.fixture(scope="module")
def phone(box):
    """The tablet's twin on a mobile network. It has what `fetch` needs of a machine."""
    with Network() as network:
        host = network.host("mobile")
        give_wireguard(network, host, box.folder)
        network.link(host, "cell", box.internet, "mobile")
        box.internet.add_addresses("mobile", "198.51.100.1/30")
        host.add_addresses("cell", "198.51.100.2/30")
        host.route_through("198.51.100.1")
        box.internet.run("sysctl", "-w", "net.ipv4.ip_forward=1")
        network.callback(box.internet.run, "sysctl", "-w", "net.ipv4.ip_forward=0")
        box.internet.run("nft", "-f", "-", input=PORT_FORWARD.encode())
        network.callback(box.internet.run, "nft", "delete table ip away")
        network.callback(box.ssh, "hearthgate away off")
        yield SimpleNamespace(client=host, folder=box.folder)


def has_interface(box):
    return box.succeeds("ip link show hearthgate0")


def test_a_tunnel_from_mobile_data_is_filtered_and_ends_with_its_key(box, phone):
    assert not has_interface(box)
    box.ssh(f"hearthgate away set {PUBLIC} --port {PORT}")
    conf = box.ssh("hearthgate away add tablet --conf")
    patiently(lambda: box.succeeds("ip address show hearthgate0 up | grep -q 10.177.0.1"), 180)
    assert "wireguard" in box.ssh("ip -details link show hearthgate0")

    switch_on(phone.client, conf, PUBLIC)
    patiently(lambda: fetch(phone, "/photo") == PHOTO, 180)
    assert is_judged_explicit(fetch(phone, "/card"))
    assert phone.client.run("dig", "+short", SITE).stdout
    # curl exits with 7 when it is refused, and with 28 when it has waited in vain.
    for closed in ("http://10.177.0.1:22/", "http://[2001:db8::1]/"):
        assert phone.client.run("curl", "-s", "-m", 20, closed, check=False).returncode == 7

    box.ssh("hearthgate network apply")
    assert json.loads(box.ssh("hearthgate away status --json"))["state"] == "reached"
    box.ssh("hearthgate away remove tablet")
    patiently(lambda: not has_interface(box), 180)
    assert f":{PORT} " not in box.ssh("ss -uln")
