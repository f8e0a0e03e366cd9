"""Real WireGuard tunnels to the box, from a mobile network and from a home that has no hairpin NAT."""

import json
import socket
from contextlib import closing

import dns.message
import pytest

from hearthgate.maintenance.backup import make_backup, restore_backup
from hearthgate.policy.away import MTU
from hearthgate.store.database import open_settings, revision
from tests.gateway.away_home import BOX, NAME, PORT, PUBLIC, AwayHome
from tests.gateway.home import ROUTER, SITE, SITE_V6, connect, dig, echoes, needs_home, udp_works
from tests.support.box import eventually
from tests.support.budgets import use_time
from tests.support.origin import Origin
from tests.support.pictures import CARD, PHOTO
from tests.support.wireguard import change_network, needs_wireguard

pytestmark = [*needs_home, needs_wireguard]

WIREGUARD_INITIATION = b"\x01" + bytes(147)


@pytest.fixture(scope="module", params=["inline", "beside"])
def home(request, new_box, internet_ca, tmp_path_factory):
    with AwayHome(request.param, new_box, internet_ca, tmp_path_factory.mktemp("away")) as made:
        yield made.build()


def only_inline(test):
    """For what does not depend on the topology."""
    return pytest.mark.parametrize("home", ["inline"], indirect=True)(test)


def greets(device, address, port):
    with device.call(socket.socket) as sock:
        sock.settimeout(2)
        try:
            sock.connect((address, port))
            sock.sendall(b"GET /photo HTTP/1.0\r\n\r\n")
            return b" 200 " in sock.recv(100)
        except OSError:
            return False


def test_on_mobile_data_a_device_is_filtered_as_itself(home):
    assert home.curl(home.phone, "https://site.test/photo") == PHOTO
    assert home.curl(home.phone, "https://site.test/card").startswith(b"<svg")
    assert b"a parent has blocked this site" in home.curl(home.phone, "https://adult.test/").lower()
    assert dig(home.phone, "adult.test", f"@{ROUTER}") == "192.0.2.1"
    assert b"Ask" in home.curl(home.phone, "http://hearthgate.home.arpa/ask?host=adult.test")
    assert [udp_works(home.phone, port) for port in (3478, 443)] == [True, False]
    assert home.curl(home.laptop, "http://site.test/card") == CARD
    assert home.curl(home.laptop, "http://site.test/photo") == PHOTO
    assert b"<h1>" in home.curl(home.laptop, "https://hearthgate.home.arpa/login", "--location", "--fail")
    assert home.box.logged("phone", host="adult.test", action="refuse")
    assert home.box.json("explain", home.key("phone")["address"], "adult.test")["action"] == "refuse"
    assert sorted(device["name"] for device in home.box.json("device", "list")) == ["laptop", "phone"]


def test_ipv6_goes_home_and_is_refused_at_once(home):
    for device in (home.phone, home.laptop):
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with device.call(socket.socket, socket.AF_INET6, kind) as sock:
                sock.settimeout(5)
                with pytest.raises((ConnectionRefusedError, PermissionError)):
                    sock.connect((SITE_V6, 3478))
                    sock.send(b"ping")
                    sock.recv(100)


def test_a_tunnel_reaches_nothing_at_home(home):
    places = [
        (home.laptop_at_home, f"{home.subnet}.11"),
        (home.router, ROUTER),
        (home.router, PUBLIC),
        (home.gateway, "192.168.1.2"),
        (home.gateway, BOX),
        (home.laptop, home.key("laptop")["address"]),
    ]
    home.dns.add("rebound.test", "A", ROUTER)
    for host, address in places:
        with host.call(Origin, None, address=address, port=8022) as server:
            server.serve(PHOTO, path="/photo")
            assert greets(host, address, 8022)
            url = f"http://{address}:8022/photo"
            for device in {home.phone, home.laptop} - {host}:
                assert not greets(device, address, 8022)
                for way in ((), ("--proxytunnel",)):
                    assert home.curl(device, url, "--proxy", f"{BOX}:8080", *way) != PHOTO
            if address == ROUTER:
                page = home.curl(home.phone, "http://rebound.test:8022/photo", "--proxy", f"{BOX}:8080")
                assert b"is at home" in page
            if host is home.laptop:
                assert home.curl(home.phone_at_home, url, "--proxy", "hearthgate.home.arpa:8080") != PHOTO
    assert home.curl(home.phone, "http://site.test/photo", "--proxy", f"{BOX}:8080") == PHOTO


@only_inline
def test_no_other_device_can_use_a_tunnels_address(home):
    address = home.key("laptop")["address"]
    for device, interface, server in ((home.phone, "wg", BOX), (home.phone_at_home, "eth0", "192.168.177.1")):
        device.ip(f"address add {address}/32 dev {interface}")
        home.dns.add(f"{interface}.test", "A", SITE)
        with device.call(socket.socket, type=socket.SOCK_DGRAM) as sock:
            sock.bind((address, 0))
            sock.sendto(dns.message.make_query(f"{interface}.test", "A").to_wire(), (server, 53))
        device.ip(f"address delete {address}/32 dev {interface}")
        assert dig(device, f"later-{interface}.test")
    assert not home.dns.asked.keys() & {"wg.test", "eth0.test"}


def test_at_home_the_tunnel_works_through_a_pause_and_the_block_on_vpns(home):
    device = home.phone_at_home
    with connect(device, 3478, socket.SOCK_DGRAM) as other_vpn, pytest.raises(TimeoutError):
        other_vpn.settimeout(0.3)
        other_vpn.send(WIREGUARD_INITIATION)
        other_vpn.recv(200)
    with home.meanwhile(("pause", "Sam"), ("resume", "Sam")):
        assert dig(device, NAME) == PUBLIC
        # The phone that is on mobile data walks in, with its tunnel open.
        assert b"paused" in home.curl(home.phone, "http://site.test/photo")
        home.plug(home.phone, "eth0")
        home.phone.add_addresses("eth0", f"{home.subnet}.9/24")
        change_network(home.phone, "eth0", home.box_at_home)
        assert b"paused" in home.curl(home.phone, "http://site.test/photo")
        assert not udp_works(home.phone, 3478)
    assert home.curl(home.phone, "https://site.test/photo") == PHOTO
    assert udp_works(home.phone, 3478)
    assert f"{home.subnet}.9:" in home.gateway.run("wg", "show", "all", "endpoints", text=True).stdout
    assert f"{PUBLIC}:{PORT}" in home.phone.run("wg", "show", "wg", "endpoints", text=True).stdout
    change_network(home.phone, "cell", "198.51.100.5")
    home.phone.ip("link delete eth0")
    assert home.curl(home.phone, "https://site.test/photo") == PHOTO


@only_inline
def test_udp_is_counted_once_for_the_device_and_its_vpns_are_blocked(home):
    home.set("profile", "budget", "Sam", "2h")
    with connect(home.phone, 3478, socket.SOCK_DGRAM) as game:
        assert all(echoes(game) for _ in range(40))
    with connect(home.phone, 3478, socket.SOCK_DGRAM) as vpn:
        vpn.send(WIREGUARD_INITIATION)
    assert udp_works(home.phone, 3478)
    home.apply()
    reading = json.loads((home.folder / "counters.json").read_text())[-1]
    phone = next(device["id"] for device in home.box.json("device", "list") if device["name"] == "phone")
    assert [stream[:2] for stream in reading["streams"]] == [[phone, SITE]]
    assert reading["vpn_handshakes"] == [[phone, SITE]]


@only_inline
def test_a_budget_that_runs_out_cuts_the_tunnels_open_flows(home):
    home.box.change("profile", "budget", "Sam", "2h")
    with connect(home.phone, 25) as mail, connect(home.phone, 3478, socket.SOCK_DGRAM) as game:
        assert mail.recv(100).startswith(b"220") and echoes(mail) and echoes(game)
        use_time(home.box.state, "Sam", minutes=120)
        eventually(lambda: not echoes(mail))
        home.apply()
        assert not echoes(game)
    assert home.curl(home.phone, "http://site.test/photo") != PHOTO
    home.set("extra-time", "Sam", "1h")
    assert udp_works(home.phone, 3478)


@only_inline
def test_forwarded_tcp_is_clamped_both_ways_even_if_the_device_raises_its_mtu(home):
    home.laptop.ip("link set wg mtu 1420")
    with home.router.call(socket.create_server, (SITE, 8023)) as server, connect(home.laptop, 8023) as client:
        accepted, _ = server.accept()
        with accepted:
            sizes = [end.getsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG) for end in (client, accepted)]
    home.laptop.ip(f"link set wg mtu {MTU}")
    assert max(sizes) <= MTU - 40


@only_inline
def test_connections_are_reported_without_raising_the_revision(home):
    assert home.state_at_first == "not proven"
    assert dig(home.laptop, "site.test") == SITE
    with closing(open_settings(home.box.state)) as db:
        before = revision(db)
        home.apply()
        assert revision(db) == before
        assert db.execute("SELECT max(from_outside) FROM peers").fetchone()[0]
    assert home.key("laptop")["last_from_outside"]
    assert home.box.json("away", "status")["state"] == "reached"
    assert "PrivateKey" not in home.box.run("network", "plan")


@only_inline
def test_with_the_services_stopped_an_adult_stays_online_and_a_child_does_not(home):
    home.box.stop()
    try:
        home.apply()
        assert home.curl(home.laptop, "http://site.test/photo") == PHOTO
        assert not udp_works(home.phone, 3478) and not greets(home.phone, SITE, 80)
    finally:
        home.box.start()
        home.apply()


@only_inline
def test_a_removed_key_ends_at_once_and_a_restore_brings_back_only_the_others(home):
    with closing(open_settings(home.box.state)) as db:
        backup = make_backup(db, "three plain words")
    with connect(home.phone, 25) as mail, connect(home.phone, 3478, socket.SOCK_DGRAM) as game:
        assert mail.recv(100).startswith(b"220") and echoes(mail) and echoes(game)
        home.box.run("away", "remove", "phone")
        # The proxy ends its connections by itself, before root has done anything.
        eventually(lambda: not echoes(mail))
        dig(home.phone, "site.test")
        home.apply()
        game.settimeout(0.3)
        assert not echoes(game)
    assert len(home.box.json("device", "list")) == 2
    assert len(home.gateway.run("wg", "show", "all", "peers").stdout.splitlines()) == 1
    assert dig(home.laptop, "site.test") == SITE

    assert "work for laptop." in restore_backup(home.box.state, backup, "three plain words")
    home.set("resume", "Sam")
    assert len(home.gateway.run("wg", "show", "all", "peers").stdout.splitlines()) == 1
    assert home.curl(home.laptop, "http://site.test/photo") == PHOTO

    home.box.change("away", "off")
    dig(home.laptop, "site.test")
    assert len(home.box.json("device", "list")) == 2
    home.apply()
    for listeners in (home.listeners(), home.before[0]):
        assert f":{PORT} " not in listeners and "hearthgate0" not in listeners
    assert b"away" not in home.before[1] + home.gateway.run("nft", "list", "ruleset").stdout
