import pytest

from tests.support.client import read_reply
from tests.support.origin import Origin
from tests.support.pictures import CARD


@pytest.mark.parametrize(
    ("server_name", "host", "path", "passes"),
    [
        ("www.google.com", "www.google.com", "/recaptcha/api2/payload?p=1", True),
        ("www.google.com", "www.google.com", "/search?q=/recaptcha/", False),
        ("www.google.com", "www.google.com", "/recaptcha/../images", False),
        ("www.google.com", "www.google.com", "/recaptcha/%2e%2e/images", False),
        ("other.test", "other.test", "/recaptcha/api2/payload", False),
        ("other.test", "www.google.com", "/recaptcha/api2/payload", False),
    ],
)
def test_puzzles_are_exempt_by_host_and_path_together(
    client, internet_ca, upstream, server_name, host, path, passes
):
    upstream.add("forcesafesearch.google.com", "A", "127.0.0.1")
    with Origin(internet_ca.issue_cert(server_name), "127.0.0.1") as origin:
        origin.serve(CARD, path=path.partition("?")[0])
        with client.secure(origin.base, server_name) as sock:
            sock.sendall(f"GET {path} HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
            body = read_reply(sock).body
    assert body == CARD if passes else body.startswith(b"<svg")
