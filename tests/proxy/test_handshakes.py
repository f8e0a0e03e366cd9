"""What the box agrees on with devices and origins, and when it resumes a session."""

import ssl
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import trustme

from hearthgate.ca import RESUME_FOR, CertificateAuthority, rotate_ca
from hearthgate.http.tls import TlsSession
from hearthgate.proxy.upstream import resumption
from hearthgate.proxy.upstream.resumption import RESUME_SECONDS, OriginSessions, SessionKey
from hearthgate.system import openssl
from tests.support.browser import chromium, needs_chromium
from tests.support.client import Client, read_reply
from tests.support.nginx import nginx
from tests.support.origin import Origin
from tests.support.patched import AS_A_PI_4, patched
from tests.support.system import needs

VERSIONS = pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
KEY = SessionKey(1, "192.0.2.1", "localhost", 443)


def telling_resumption(origin):
    """Return a URL whose body says whether its connection was resumed, and which closes that connection."""

    def respond(handler):
        body = b"resumed" if handler.connection.session_reused else b"full"
        handler.reply(body, {"Connection": "close"})

    return origin.script(respond)


def visit(client, url, session=None, server_name=None):
    with client.context.wrap_socket(
        client.tunnel(url.split("/")[2]), server_hostname=server_name or "localhost", session=session
    ) as sock:
        sock.sendall(f"GET /{url.split('/', 3)[3]} HTTP/1.1\r\nHost: {sock.server_hostname}\r\n\r\n".encode())
        reply = read_reply(sock)
        return SimpleNamespace(
            body=reply.body, session=sock.session, resumed=sock.session_reused, cipher=sock.cipher()[0]
        )


def shake_hands(client_context, server_context, session=None):
    client, server = TlsSession(client_context, "localhost", (), session), TlsSession(server_context)
    client.shake_hands(b"")
    server.shake_hands(client.own_messages())
    assert client.shake_hands(server.own_messages()) and server.shake_hands(client.own_messages())
    client.decrypt(server.own_messages())
    return client


@VERSIONS
def test_both_sides_resume(client, origin, version):
    origin.context.maximum_version = client.context.maximum_version = version
    url = telling_resumption(origin)
    first = visit(client, url)
    second = visit(client, url, first.session)
    assert [(first.resumed, first.body), (second.resumed, second.body)] == [
        (False, b"full"),
        (True, b"resumed"),
    ]


def test_a_session_reaches_no_other_device_or_host(box, client, origin):
    url = telling_resumption(origin)
    first = visit(client, url)
    assert Client(box).get(url).body == b"full"
    other_host = visit(client, url.replace("localhost", "127.0.0.1"), first.session, server_name="127.0.0.1")
    assert (other_host.resumed, other_host.body) == (False, b"full")
    assert client.get(url).body == b"resumed"


def test_a_refused_certificate_stays_refused(client, internet_ca):
    with Origin(internet_ca.issue_cert("other.test")) as origin:
        url = origin.serve(b"secret")
        assert [client.get(url).status for _ in range(2)] == [502, 502]
    assert not origin.seen


def test_an_origin_that_declines_a_session_is_verified_afresh(client, origin):
    url = telling_resumption(origin)
    assert client.get(url).body == b"full"
    origin.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("localhost").configure_cert(origin.context)
    assert b"certificate" in client.get(url).body
    assert len(origin.seen) == 1


def test_an_origin_that_breaks_on_a_session_gets_a_full_handshake(client, origin):
    url = telling_resumption(origin)
    assert client.get(url).body == b"full"
    alerts = [ssl.ALERT_DESCRIPTION_INTERNAL_ERROR]
    origin.context.sni_callback = lambda *_: alerts.pop() if alerts else None
    assert (client.get(url).body, alerts) == (b"full", [])


def test_an_origin_that_asks_for_a_certificate_is_not_resumed(client, origin):
    origin.context.verify_mode = ssl.CERT_OPTIONAL
    url = telling_resumption(origin)
    assert [client.get(url).body for _ in range(2)] == [b"full", b"full"]


@pytest.mark.parametrize(
    ("valid_for", "later", "is_kept"),
    [(86400, 600, True), (86400, RESUME_SECONDS + 1, False), (86400, -600, False), (300, 600, False)],
)
def test_an_origins_session_ends_with_its_hour_or_its_certificate(
    internet_ca, internet_root, monkeypatch, valid_for, later, is_kept
):
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    expiry = datetime.now(UTC) + timedelta(seconds=valid_for)
    internet_ca.issue_cert("localhost", not_after=expiry).configure_cert(server)
    context, sessions = ssl.create_default_context(cafile=internet_root), OriginSessions()
    tls = shake_hands(context, server)
    sessions.note_verified(KEY, tls)
    sessions.keep(tls)
    monkeypatch.setattr(resumption, "time", SimpleNamespace(time=lambda: time.time() + later))
    # A resumed handshake verifies nothing, so it must not renew the session.
    resumed = shake_hands(context, server, tls.ssl.session)
    sessions.note_verified(KEY, resumed)
    sessions.keep(resumed)
    assert (resumed.ssl.session_reused, bool(sessions.find(KEY))) == (True, is_kept)


def test_a_devices_session_ends_with_its_hour_and_with_the_ca(tmp_path):
    now = datetime.now(UTC)
    ca = CertificateAuthority(tmp_path, lambda: now)
    context = ssl.create_default_context(cadata=ca.der)
    first = shake_hands(context, ca.context_for("localhost")).ssl
    assert shake_hands(context, ca.context_for("localhost"), first.session).ssl.session_reused
    now += RESUME_FOR
    later = shake_hands(context, ca.context_for("localhost"), first.session).ssl
    assert not later.session_reused and later.getpeercert() == first.getpeercert()
    rotate_ca(tmp_path)
    ca.refresh()
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(context, ca.context_for("localhost"), later.session)


@VERSIONS
def test_the_admin_site_never_resumes_since_a_handshake_enrols_a_device(box, client, version):
    client.context.maximum_version = version
    url = f"https://127.0.0.1:{box.ports['admin']}/setup"
    first = visit(client, url, server_name="127.0.0.1")
    assert not visit(client, url, first.session, server_name="127.0.0.1").resumed


@needs_chromium
def test_chromium_resumes(own_box, origin, tmp_path):
    url = telling_resumption(origin)
    with chromium(tmp_path, [own_box.ca_file], own_box.port, log=tmp_path / "log") as browser:
        page = browser.new_page()
        page.goto(url)
        for command in ("pause", "resume"):  # This ends the browser's connection.
            own_box.change(command, "127.0.0.1")
        page.goto(url)
        assert "resumed" in page.content()
    assert '"is_resumed":true' in (tmp_path / "log").read_text()


@pytest.fixture(scope="module")
def pi_4(new_box):
    with new_box(prefix=patched(AS_A_PI_4)) as box:
        yield box


@VERSIONS
def test_without_aes_instructions_both_sides_use_chacha(pi_4, origin, version):
    client = Client(pi_4)
    origin.context.maximum_version = client.context.maximum_version = version
    origin.context.options &= ~ssl.OP_CIPHER_SERVER_PREFERENCE
    page = visit(
        client, origin.script(lambda handler: handler.reply(handler.connection.cipher()[0].encode()))
    )
    assert "CHACHA20" in page.cipher and b"CHACHA20" in page.body


@pytest.mark.parametrize("cipher", ["ECDHE-ECDSA-AES128-GCM-SHA256", "ECDHE-ECDSA-AES128-SHA"])
def test_without_aes_instructions_peers_that_lack_chacha_still_work(pi_4, origin, cipher):
    client = Client(pi_4)
    origin.context.maximum_version = client.context.maximum_version = ssl.TLSVersion.TLSv1_2
    origin.context.set_ciphers("ECDHE+AESGCM")
    client.context.set_ciphers(cipher)
    page = visit(client, origin.serve(b"hello"))
    assert (page.cipher, page.body) == (cipher, b"hello")


@pytest.mark.parametrize(
    ("line", "has_aes"),
    [("Features : fp asimd evtstrm crc32 cpuid", False), ("Features : fp aes pmull", True), ("", True)],
)
def test_aes_instructions_are_read_from_the_kernels_list(monkeypatch, line, has_aes):
    monkeypatch.setattr(openssl, "read_words", lambda _: [line.split()] if line else [])
    assert openssl.has_aes_instructions.__wrapped__() is has_aes


@needs("nginx")
@pytest.mark.parametrize("curves", ["secp384r1:prime256v1:X25519", "prime256v1", "secp384r1", "secp521r1"])
def test_the_cheapest_key_exchange_that_an_origin_has_is_used(client, internet_ca, tmp_path, curves):
    settings = f"ssl_ecdh_curve {curves}; keepalive_requests 1; return 200 '$ssl_curve $ssl_session_reused';"
    cheapest = curves.rpartition(":")[2]
    with nginx(tmp_path, internet_ca.issue_cert("localhost"), settings) as base:
        assert [client.get(base).body.decode() for _ in range(2)] == [f"{cheapest} .", f"{cheapest} r"]


@pytest.mark.parametrize("curve", ["X25519", "prime256v1", "secp384r1"])
def test_a_device_may_have_only_one_key_exchange(client, origin, curve):
    client.context.set_ecdh_curve(curve)
    assert client.get(origin.serve(b"hello")).body == b"hello"


def test_a_certificate_that_the_box_cannot_make_is_not_blamed_on_the_app(new_box, origin):
    no_files = "from hearthgate import ca; ca._MEMORY_FOLDER = '/dev/null'"
    with new_box(prefix=patched(no_files)) as box:
        client = Client(box)
        with pytest.raises(OSError):
            client.secure(origin.base)
        # The log is written in order, so a rejection would be in it before this line.
        with client.tunnel("localhost:1") as sock:
            sock.sendall(b"\x16\x03\x01\xff\xff")
            client.logged(reason="hello is not valid")
        assert "certificate" not in box.run("log", "--device", client.address)
