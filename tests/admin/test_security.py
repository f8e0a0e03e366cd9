import json
import re
import socket
import ssl
import time
from contextlib import closing

import pytest

from hearthgate.store.database import open_settings
from hearthgate_admin.app import ROUTES
from hearthgate_admin.throttle import FREE_GUESSES
from tests.support.admin import PASSWORD, Visitor, set_password
from tests.support.client import Client, read_reply
from tests.support.network import Network, needs_namespaces
from tests.support.pictures import CARD

PUBLIC = {
    "GET /setup",
    "POST /setup/enrol",
    "GET /setup/card",
    "GET /setup/hearthgate.crt",
    "GET /proxy.pac",
    "GET /ask",
    "POST /ask",
    "GET /ask/document",
    "POST /ask/document",
    "GET /time",
    "POST /time",
    "GET /login",
    "POST /login",
    "POST /start",
}
HOSTILE = "<img src=x onerror=alert(1)>"


def every_route():
    """Yield each route's method and a path for it, with 1 or the first choice for each variable part."""
    for route in ROUTES:
        path = re.sub(r"\{id:.*\}\}|\{\w+\}", "1", route.path)
        yield route.method, re.sub(r"\{\w+:(\w+)[^}]*\}", r"\1", path)


def is_turned_away(reply):
    return reply.status == 401 or (reply.status == 303 and reply.headers["Location"] == "/login")


def test_only_a_short_list_of_routes_is_open(box):
    stranger = Visitor(box)
    stranger.cookie = "hearthgate_session=guess"
    open_routes = {
        f"{method} {path}"
        for method, path in every_route()
        if not is_turned_away(stranger.request(method, path))
    }
    assert open_routes == PUBLIC


def test_every_change_needs_the_forms_token(parent):
    parent.csrf = "wrong"
    guarded = [path for method, path in every_route() if method == "POST" and f"POST {path}" not in PUBLIC]
    expected = {path: 401 if "/api/" in path else 403 for path in guarded}
    expected["/restore"] = 303  # Only a box that is not yet claimed offers it. test_settings.py tries that.
    assert {path: parent.post(path).status for path in guarded} == expected


def test_no_page_gives_away_the_key_and_each_has_a_strict_policy(box, parent):
    key = box.state.joinpath("ca.pem").read_text().splitlines()[2]
    pages = [path for method, path in every_route() if method == "GET"]
    for path in [*pages, "/static/../../ca.pem"]:
        reply = parent.get(path)
        assert key not in reply.text and "PRIVATE KEY" not in reply.text and reply.status < 500
        assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
        if path != "/setup":
            assert not re.search(r"<style| style=|<script>|(src|href)=.https?://(?!localhost)", reply.text)
        assert "unsafe" not in reply.headers["Content-Security-Policy"]


def test_other_sites_are_refused(parent):
    assert parent.post("/login", {"password": PASSWORD}, {"Origin": "https://evil.test"}).status == 403
    assert parent.get("/setup", {"Host": "rebound.test"}).status == 421


def test_the_site_signs_only_its_own_domains(box):
    context = ssl.create_default_context(cafile=box.ca_file)
    for name, signed in (("hearthgate.home.arpa", True), ("127.0.0.1", True), ("bank.test", False)):
        with socket.create_connection(("127.0.0.1", box.ports["admin"])) as sock:
            if signed:
                context.wrap_socket(sock, server_hostname=name).close()
            else:
                with pytest.raises(ssl.SSLCertVerificationError):
                    context.wrap_socket(sock, server_hostname=name)


def test_the_box_is_claimed_once_and_only_with_the_code(new_box):
    with new_box("--only", "admin") as box:
        code = box.run("setup-code").strip()
        visitor = Visitor(box)
        assert code in box.banner
        fields = {"password": PASSWORD, "again": PASSWORD, "time-zone": "Europe/Paris"}
        assert visitor.post("/start", fields | {"code": "AAAA-AAAA"}).status == 400
        assert "time zone" in visitor.post("/start", fields | {"code": code, "time-zone": "Mars"}).text
        reply = visitor.post("/start", fields | {"code": code.lower().replace("-", " ")})
        assert all(flag in reply.headers["Set-Cookie"] for flag in ("HttpOnly", "Secure", "SameSite=Strict"))
        assert Visitor(box).post("/start", fields | {"code": code}).status == 400
        with closing(open_settings(box.state)) as db:
            assert db.execute("SELECT value FROM secrets").fetchone()[0].startswith("$argon2id$")


def test_guesses_are_throttled(new_box):
    with new_box("--only", "admin") as box:
        set_password(box)
        guesser = Visitor(box)
        statuses = [guesser.post("/login", {"password": "guess"}).status for _ in range(FREE_GUESSES + 1)]
        assert statuses == [400] * FREE_GUESSES + [429]
        assert guesser.post("/login", {"password": PASSWORD}).status == 429
        Visitor(box).sign_in()


def test_sessions_end_by_time_by_signing_out_and_by_a_new_password(box, parent):
    with closing(open_settings(box.state)) as db:
        db.execute("UPDATE sessions SET expires = ?", [time.time() - 1])
    assert is_turned_away(parent.get("/"))
    cookie = parent.sign_in().cookie
    parent.post("/logout")
    assert is_turned_away(parent.get("/", {"Cookie": cookie}))
    other = Visitor(box).sign_in()
    parent.sign_in().post(
        "/settings/password", {"current": PASSWORD, "password": PASSWORD, "again": PASSWORD}
    )
    assert is_turned_away(other.get("/"))
    assert parent.get("/").status == 200


def test_what_devices_and_children_write_stays_text(box, parent):
    child = Visitor(box, secure=False)
    child.post("/ask", {"site": "a.test", "note": HOSTILE})
    box.run("device", "set", child.address, "--name", f"={HOSTILE}")
    client = Client(box)
    client.address = child.address
    client.resolve("<script>.test")
    client.logged(kind="name")
    for path in ("/", "/devices", "/activity", "/review", "/welcome", "/activity?q=%22%3E%3Cimg+src%3Dx"):
        assert not re.search("<img src=x|<script>", parent.get(path).text)
    assert "&lt;img src=x" in parent.get("/").text
    assert f'"\'={HOSTILE}"' in parent.get("/activity.csv").text


def test_a_device_cannot_pass_for_another_or_use_the_boxs_name_as_a_tunnel(box, client, plain_origin):
    victim = Client(box)
    authority = f"127.0.0.1:{box.ports['admin']}"
    victim.set("--mode", "names-only")
    with client.tunnel(authority) as sock:
        sock.sendall(
            b"PROXY TCP4 %s 127.0.0.1 0 80\r\nGET /setup HTTP/1.1\r\nHost: localhost\r\n\r\n"
            % victim.address.encode()
        )
        assert read_reply(sock).status == 400
    plain_origin.serve(CARD, path="/card")
    with client.tunnel(f"127.0.0.1:{plain_origin.port}") as sock:
        sock.sendall(b"GET /card HTTP/1.1\r\nHost: hearthgate.home.arpa\r\n\r\n")
        assert (read_reply(sock).status, plain_origin.seen) == (404, [])


@needs_namespaces
def test_passwords_and_tokens_are_never_taken_over_plain_http_from_another_machine(new_box):
    with Network() as network:
        device, gateway = network.device_and_gateway()
        box = network.enter_context(new_box("--listen", "::", "--admin-port", 80, prefix=gateway.prefix))

        def curl(*arguments):
            return device.run("curl", "-si", *arguments, text=True).stdout

        for route in ((), ("-x", f"192.168.77.1:{box.port}")):
            assert "Location: /setup" in curl(*route, "-d", "password=x", "http://192.168.77.1/login")
            assert "Use HTTPS" in curl(*route, "http://192.168.77.1/api/status")
        assert "Set-up code" in curl("--cacert", box.ca_file, "https://192.168.77.1:80/start")
        rows = json.loads(box.run("device", "list", "--json"))
        assert [row["addresses"][0] for row in rows] == ["192.168.77.2"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://["},
        {"Referer": "http://["},
        {"Content-Type": "application/x-www-form-urlencoded; charset=zz"},
    ],
)
def test_odd_headers_are_no_internal_error(box, headers):
    assert Visitor(box, secure=False).post("/ask", {"site": "odd.test"}, headers).status in (303, 400, 403)
