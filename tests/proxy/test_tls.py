import ssl
import time
from datetime import UTC, datetime, timedelta

import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import AuthorityInformationAccessOID

from tests.support.client import Client, is_placeholder, read_reply
from tests.support.origin import Origin
from tests.support.pictures import CARD


def issuer(sock):
    return x509.load_der_x509_certificate(sock.getpeercert(binary_form=True)).issuer.rfc4514_string()


def test_a_large_hello_in_two_writes_is_reassembled(client, origin):
    client.context.set_alpn_protocols(["http/1.1", *(letter * 200 for letter in "abcdefgh")])
    incoming = ssl.MemoryBIO()
    outgoing = ssl.MemoryBIO()
    tls = client.context.wrap_bio(incoming, outgoing, server_hostname="localhost")
    with pytest.raises(ssl.SSLWantReadError):
        tls.do_handshake()
    hello = outgoing.read()
    split = hello.index(b"localhost") - 10
    assert len(hello) > 1800
    with client.tunnel(f"127.0.0.1:{origin.port}") as sock:
        sock.sendall(hello[:split])
        time.sleep(0.2)
        sock.sendall(hello[split:])
        incoming.write(sock.recv(2**16))
        tls.do_handshake()
    assert tls.getpeercert()["subjectAltName"] == (("DNS", "localhost"),)


def test_an_oversized_hello_is_refused_at_once(client):
    with client.tunnel("localhost:1") as sock:
        sock.sendall(b"\x16\x03\x01\xff\xff")
        assert client.logged(reason="hello is not valid: over")["action"] == "refuse"


@pytest.mark.parametrize(
    ("certificate", "cause"),
    [
        (lambda ca: ca.issue_cert("localhost", not_after=datetime.now(UTC) - timedelta(days=1)), b"expired"),
        (lambda ca: ca.issue_cert("other.test"), b"mismatch"),
        (lambda _: trustme.CA().issue_cert("localhost"), b"issuer"),
    ],
)
def test_a_bad_origin_certificate_gets_a_page_and_no_request(client, internet_ca, certificate, cause):
    with Origin(certificate(internet_ca)) as origin:
        reply = client.get(origin.serve(b"secret"))
    assert (reply.status, origin.seen) == (502, [])
    assert b"certificate" in reply.body and cause in reply.body


def without_its_issuer(ca, issuer_url):
    """A certificate that is served alone, and says where its issuer can be had."""
    issued = ca.issue_cert("localhost")
    template = x509.load_pem_x509_certificate(issued.cert_chain_pems[0].bytes())
    access = x509.AccessDescription(
        AuthorityInformationAccessOID.CA_ISSUERS, x509.UniformResourceIdentifier(issuer_url)
    )
    builder = x509.CertificateBuilder(
        template.issuer,
        template.subject,
        template.public_key(),
        template.serial_number,
        template.not_valid_before_utc,
        template.not_valid_after_utc,
        list(template.extensions),
    ).add_extension(x509.AuthorityInformationAccess([access]), False)
    leaf = builder.sign(serialization.load_pem_private_key(ca.private_key_pem.bytes(), None), hashes.SHA256())
    return trustme.LeafCert(issued.private_key_pem.bytes(), leaf.public_bytes(serialization.Encoding.PEM), [])


@pytest.mark.parametrize("honest", [True, False])
def test_a_missing_intermediate_is_fetched_but_never_becomes_a_root(
    client, internet_ca, plain_origin, honest
):
    ca = internet_ca.create_child_ca() if honest else trustme.CA()
    issuer_url = plain_origin.serve(ssl.PEM_cert_to_DER_cert(ca.cert_pem.bytes().decode()))
    with Origin(without_its_issuer(ca, issuer_url)) as origin:
        assert client.get(origin.serve(b"hello")).status == (200 if honest else 502)
    assert plain_origin.seen


def test_the_address_that_the_client_chose_is_dialled(client, internet_ca):
    with Origin(internet_ca.issue_cert("localhost"), host="127.0.0.7", address="127.0.0.7") as origin:
        origin.serve(b"at A", path="/")
        with client.secure(origin.base, server_name="localhost") as sock:
            sock.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert read_reply(sock).body == b"at A"


def test_an_address_without_sni_is_intercepted_too(client, origin):
    assert is_placeholder(client.get(origin.serve(CARD).replace("localhost", "127.0.0.1")))


def test_a_names_only_device_is_tunnelled_untouched(box, origin, plain_origin, internet_root):
    client = Client(box, internet_root)
    client.set("--mode", "names-only")
    with client.secure(origin.base) as sock:
        assert "trustme" in issuer(sock)
    assert client.get(origin.serve(CARD)).body == CARD
    assert is_placeholder(client.get(plain_origin.serve(CARD)))


def test_an_unfiltered_device_gets_everything(box, origin, plain_origin, internet_root):
    client = Client(box, internet_root)
    client.set("--mode", "unfiltered")
    assert [client.get(server.serve(CARD)).body for server in (origin, plain_origin)] == [CARD, CARD]


def test_a_tunnel_ends_when_its_device_moves_to_pictures(box, origin, internet_root):
    client = Client(box, internet_root)
    client.set("--mode", "names-only")
    with client.secure(origin.base) as sock:
        client.set("--mode", "pictures")
        assert sock.recv(1) == b""


def test_an_exempt_domain_is_tunnelled_but_only_to_its_own_address(
    own_box, origin, internet_ca, internet_root
):
    client = Client(own_box, internet_root)
    own_box.change("rule", "add", "never-intercept", "https://LOCALHOST/login")
    assert client.get(origin.serve(CARD)).body == CARD
    origin.serve(b"the real one", path="/")
    with Origin(internet_ca.issue_cert("localhost"), "127.0.0.8", "127.0.0.8", origin.port) as impostor:
        with client.secure(impostor.base, server_name="localhost") as sock:
            sock.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert read_reply(sock).body == b"the real one"
        assert not impostor.seen


@pytest.mark.parametrize("target", ["http://127.0.0.1:{}/", "http://localhost:{}/", "/"])
def test_a_loop_to_the_proxy_itself_is_detected(box, client, target):
    request = f"GET {target.format(box.port)} HTTP/1.1\r\nHost: 127.0.0.1:{box.port}\r\n\r\n"
    assert client.raw(request.encode()).status == 508


def test_a_tunnel_to_the_proxy_itself_leads_nowhere(box, client):
    with client.tunnel(f"127.0.0.1:{box.port}") as sock:
        sock.sendall(b"CONNECT localhost:1 HTTP/1.1\r\n\r\n")
        assert read_reply(sock).status == 403
    assert client.get(f"https://127.0.0.1:{box.port}/").status == 502


def test_a_client_that_insists_on_a_revocation_list_can_fetch_one(client, origin, tmp_path):
    with client.secure(origin.base) as sock:
        (address,) = sock.getpeercert()["crlDistributionPoints"]
    revocations = x509.load_der_x509_crl(client.get(address).body)
    (tmp_path / "list").write_bytes(revocations.public_bytes(Encoding.PEM))
    client.context.load_verify_locations(tmp_path / "list")
    client.context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF | ssl.VERIFY_X509_STRICT
    assert client.get(origin.serve(b"trusted")).body == b"trusted"
