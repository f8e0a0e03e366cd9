"""A device: an HTTP client with a loopback address of its own."""

import http.client
import itertools
import socket
import ssl
from urllib.parse import urlsplit

import dns.message
import dns.query

TIMEOUT = 30
_numbers = itertools.count()


def new_address():
    high, low = divmod(next(_numbers), 250)
    return f"127.9.{high}.{low + 1}"


def is_placeholder(reply):
    return reply.headers["Content-Type"] == "image/svg+xml" and reply.body.startswith(b"<svg")


def read_reply(sock, method="GET"):
    reply = http.client.HTTPResponse(sock, method=method)
    reply.begin()
    reply.body = reply.read()
    return reply


class Client:
    def __init__(self, box, *more_roots):
        self.box, self.address, self.timeout = box, new_address(), TIMEOUT
        self.context = ssl.create_default_context(cafile=box.ca_file)
        for root in more_roots:
            self.context.load_verify_locations(root)

    def set(self, *options):
        self.box.change("device", "set", self.address, *options)

    def logged(self, **wanted):
        return self.box.logged(self.address, **wanted)

    def ask(self, name, kind="A", over=dns.query.udp, **options):
        query = dns.message.make_query(name, kind, **options)
        return over(query, "127.0.0.1", self.timeout, self.box.ports["dns"], self.address)

    def resolve(self, name, kind="A"):
        return [str(record) for rrset in self.ask(name, kind).answer for record in rrset]

    def join(self, preset):
        """Move to a new profile of its own, and return that profile's name."""
        name = f"owner of {self.address}"
        self.box.run("profile", "add", name, "--preset", preset)
        self.set("--profile", name)
        return name

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.box.port), TIMEOUT, (self.address, 0))

    def tunnel(self, authority):
        sock = self.socket()
        sock.sendall(f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n".encode())
        assert sock.recv(1024).startswith(b"HTTP/1.1 200")
        return sock

    def secure(self, url, server_name=None, context=None):
        parts = urlsplit(url)
        return (context or self.context).wrap_socket(
            self.tunnel(parts.netloc), server_hostname=server_name or parts.hostname
        )

    def connection(self, url):
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT)
        connection.sock = self.secure(url) if parts.scheme == "https" else self.socket()
        return connection

    def open(self, url, headers=None, method="GET", body=None, connection=None):
        """The reply, with its body unread."""
        parts = urlsplit(url)
        connection = connection or self.connection(url)
        target = url if parts.scheme == "http" else url.partition(parts.netloc)[2] or "/"
        connection.request(method, target, body, headers or {})
        reply = connection.getresponse()
        reply.connection = connection
        return reply

    def get(self, url, headers=None, method="GET", body=None, connection=None):
        reply = self.open(url, headers, method, body, connection)
        try:
            reply.body = reply.read()
        finally:
            if not connection:
                reply.connection.close()
        return reply

    def raw(self, request):
        with self.socket() as sock:
            sock.sendall(request)
            return read_reply(sock)
