"""A device, the box and a mock internet, each in a namespace, with nftables redirecting to the proxy."""

from types import SimpleNamespace

import pytest

from tests.support.network import Network, needs_namespaces
from tests.support.origin import Origin
from tests.support.pictures import CARD, PHOTO

pytestmark = needs_namespaces

SITE, SITE_V6, LINK_LOCAL = "203.0.113.2", "2001:db8:2::2", "169.254.7.7"
REDIRECT = """table inet test {
    chain in { type nat hook prerouting priority dstnat; iifname lan tcp dport {80, 443} redirect to :8080; }
    chain out { type nat hook output priority -100; tcp dport 81 redirect to :8080; }
}"""


@pytest.fixture(scope="module")
def home(new_box, internet_ca):
    with Network() as network:
        device, gateway, internet = map(network.host, ("device", "box", "internet"))
        network.link(device, "eth0", gateway, "lan")
        network.link(gateway, "wan", internet, "eth0")
        device.add_addresses("eth0", "192.168.77.2/24", "2001:db8:1::2/64")
        gateway.add_addresses("lan", "192.168.77.1/24", "2001:db8:1::1/64")
        gateway.add_addresses("wan", "203.0.113.1/24", "2001:db8:2::1/64", "169.254.7.1/24")
        internet.add_addresses("eth0", f"{SITE}/24", f"{SITE_V6}/64", f"{LINK_LOCAL}/24")
        device.route_through("192.168.77.1", "2001:db8:1::1")
        gateway.run("nft", "-f", "-", input=REDIRECT.encode())
        for certificate, port in ((internet_ca.issue_cert("site.test"), 443), (None, 80)):
            site = network.enter_context(internet.call(Origin, certificate, address="::", port=port))
            site.serve(PHOTO, "image/jpeg", path="/photo")
            site.serve(CARD, "image/png", path="/card")
        private = network.enter_context(gateway.call(Origin, address="::", port=9000))
        private.serve(b"private", path="/")
        options = ("--listen", "::", "--proxy-port", 8080, "--home-network", "203.0.113.1/32")
        box = network.enter_context(new_box(*options, prefix=gateway.prefix))
        yield SimpleNamespace(**locals())


def curl(host, *arguments):
    return host.run("curl", "-s", "--max-time", 10, *arguments, check=False).stdout


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("address", [SITE, f"[{SITE_V6}]"])
def test_redirected_connections_are_filtered(home, scheme, address):
    options = ("--cacert", home.box.ca_file, "--connect-to", f"::{address}:")
    assert curl(home.device, *options, f"{scheme}://site.test/photo") == PHOTO
    assert curl(home.device, *options, f"{scheme}://site.test/card").startswith(b"<svg")


def test_a_redirected_names_only_device_sees_the_real_certificate(home, internet_root):
    home.box.change("device", "set", "192.168.77.2", "--mode", "names-only")
    try:
        options = ("--cacert", internet_root, "--connect-to", f"::{SITE}:")
        assert curl(home.device, *options, "https://site.test/card") == CARD
    finally:
        home.box.change("device", "set", "192.168.77.2", "--mode", "pictures")


@pytest.mark.parametrize("tunnel", [(), ("--proxytunnel",)])
@pytest.mark.parametrize(
    "target",
    [
        *(f"{host}:9000" for host in ("127.0.0.1", "localhost", "[::1]", "0.0.0.0", "[::ffff:127.0.0.1]")),
        LINK_LOCAL,
    ],
)
def test_other_machines_cannot_reach_what_is_private_to_the_box(home, target, tunnel):
    options = ("-x", "192.168.77.1:8080", "--noproxy", "", *tunnel, "-o", "/dev/null")
    assert b"403" in curl(home.device, *options, "-w", "%{http_code} %{http_connect}", f"http://{target}/")
    assert not home.private.seen


def test_the_proxy_is_no_open_relay(home):
    assert curl(home.device, "-x", "192.168.77.1:8080", f"http://{SITE}/photo") == PHOTO
    assert curl(home.internet, "-i", "-x", "203.0.113.1:8080", f"http://{SITE}/photo") == b""


def test_a_firewall_that_sends_the_proxy_back_to_itself_is_a_loop(home):
    assert b" 508 " in curl(home.device, "-i", "-x", "192.168.77.1:8080", f"http://{SITE}:81/")
