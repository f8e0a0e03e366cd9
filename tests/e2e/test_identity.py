"""Who a device is, and who is served, with real neighbours on a real link."""

from types import SimpleNamespace

import pytest

from tests.support.dns_upstream import DnsUpstream
from tests.support.network import Network, needs_namespaces
from tests.support.system import needs

pytestmark = [needs_namespaces, needs("dig")]

MAC, BOX, BOX_V6 = "02:00:00:00:00:01", "192.168.77.1", "2001:db8:1::1"
ADDRESSES = ("192.168.77.2", "2001:db8:1::2", "2001:db8:1::3")
BLOCKED, FOUND = "0.0.0.0", "127.0.0.1"
REDIRECT = (
    "table inet test { chain in { type nat hook prerouting priority dstnat; udp dport 53 redirect; }; }"
)


@pytest.fixture
def home(new_box):
    with Network() as network:
        device, gateway = network.host("device"), network.host("box")
        network.link(device, "eth0", gateway, "lan")
        device.ip(f"link set eth0 address {MAC}")
        device.add_addresses("eth0", *(f"{each}/{64 if ':' in each else 24}" for each in ADDRESSES))
        gateway.add_addresses("lan", f"{BOX}/24", f"{BOX_V6}/64", "2001:db8:1::11/64")
        device.route_through(BOX)
        upstream = network.enter_context(gateway.call(DnsUpstream))
        options = ("--only", "dns", "--listen", "::", "--dns-port", 53, "--upstream-dns", upstream.address)
        box = network.enter_context(new_box(*options, prefix=gateway.prefix))
        box.change("rule", "add", "block", "adult.test")
        yield SimpleNamespace(**locals())


def dig(home, source, *question, server=None):
    server = server or (BOX_V6 if ":" in source else BOX)
    options = ("+short", "+tries=1", "+time=2", "-b", source, f"@{server}")
    return home.device.run("dig", *options, *question, check=False, text=True).stdout.strip()


def test_one_mac_with_three_addresses_is_one_device_with_one_policy(home):
    assert dig(home, ADDRESSES[0], "adult.test") == BLOCKED
    home.box.change("device", "set", MAC.upper(), "--mode", "unfiltered")
    assert [dig(home, each, "adult.test", how) for each in ADDRESSES for how in ("+notcp", "+tcp")] == [
        FOUND
    ] * 6
    (device,) = home.box.json("device", "list")
    assert set(device["addresses"]) == {MAC, *ADDRESSES}


def test_trust_does_not_follow_an_address_to_a_new_mac(home):
    home.box.change("device", "set", ADDRESSES[0], "--mode", "unfiltered", "--name", "parent")
    assert dig(home, ADDRESSES[0], "adult.test") == FOUND
    home.device.ip("link set eth0 address 02:00:00:00:00:02")
    assert dig(home, ADDRESSES[0], "adult.test") == BLOCKED
    assert home.box.device(MAC)["name"] == "parent" != home.box.device(ADDRESSES[0])["name"]


def test_the_box_answers_from_the_address_asked_and_names_itself(home):
    for server in (BOX_V6, "2001:db8:1::11"):
        assert dig(home, ADDRESSES[1], "hearthgate.home.arpa", server=server) == BOX
    assert BOX_V6 in dig(home, ADDRESSES[0], "hearthgate.home.arpa", "AAAA")


def test_a_query_that_the_firewall_redirects_is_filtered(home):
    home.gateway.run("nft", "-f", "-", input=REDIRECT.encode())
    assert dig(home, ADDRESSES[0], "adult.test", server="203.0.113.53") == BLOCKED


@pytest.mark.parametrize("how", ["+notcp", "+tcp"])
def test_only_the_home_network_is_answered(home, how):
    home.device.add_addresses("eth0", "203.0.113.2/32")
    home.gateway.route_through(ADDRESSES[0])
    assert "no servers could be reached" in dig(home, "203.0.113.2", "a.test", how)
    assert dig(home, ADDRESSES[0], "a.test", how) == FOUND
