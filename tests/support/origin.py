"""An origin whose every byte a test can choose."""

import itertools
import re
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if name.startswith("do_"):
            return self._dispatch
        raise AttributeError(name)

    def _dispatch(self):
        self.server.requests.append(self)
        self.server.seen.append((self.requestline, self.headers))
        self.server.routes.get(urlsplit(self.path).path, lambda h: h.reply(b"", status=404))(self)

    def log_message(self, *_):
        pass

    def head(self, headers=(), status=200):
        self.send_response_only(status)
        for name, value in headers.items() if isinstance(headers, dict) else headers:
            self.send_header(name, value)
        self.end_headers()

    def reply(self, body, headers=(), status=200):
        fields = list(headers.items() if isinstance(headers, dict) else headers)
        self.head([*fields, ("Content-Length", len(body))], status)
        if self.command != "HEAD":
            self.wfile.write(body)

    def start_chunks(self, headers=None, status=200):
        self.head({**(headers or {}), "Transfer-Encoding": "chunked"}, status)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def body_chunks(self):
        if self.headers.get("Transfer-Encoding") == "chunked":
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            self.rfile.readline()
            return
        left = int(self.headers.get("Content-Length", 0))
        while left and (data := self.rfile.read1(min(left, 2**20))):
            left -= len(data)
            yield data


class Origin(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def __init__(self, certificate=None, host="localhost", address="127.0.0.1", port=0):
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), Handler)
        self.routes, self.requests, self.seen = {}, [], []
        self.port = self.server_address[1]
        self.base = f"{'https' if certificate else 'http'}://{host}:{self.port}"
        self._numbers = itertools.count()
        self.context = certificate and ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        if certificate:
            certificate.configure_cert(self.context)
            self.context.set_alpn_protocols(["http/1.1"])
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def server_bind(self):
        TCPServer.server_bind(self)  # without the reverse lookup of its own name

    def finish_request(self, request, address):
        with suppress(OSError, ValueError):
            if self.context:
                with self.context.wrap_socket(request, server_side=True) as secured:
                    super().finish_request(secured, address)
            else:
                super().finish_request(request, address)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def script(self, respond, path=None):
        path = path or f"/{next(self._numbers)}"
        self.routes[path] = respond
        return self.base + path

    def serve(self, body, content_type=None, headers=None, status=200, path=None):
        fields = ({"Content-Type": content_type} if content_type else {}) | (headers or {})
        return self.script(lambda handler: handler.reply(body, fields, status), path)

    def raw(self, reply):
        def respond(handler):
            handler.wfile.write(reply)
            handler.close_connection = True

        return self.script(respond)

    def in_chunks(self, chunks, headers=None, pause=0.02):
        def respond(handler):
            handler.start_chunks(headers)
            for chunk in [*chunks, b""]:
                threading.Event().wait(pause)
                handler.chunk(chunk)

        return self.script(respond)

    def ranged(self, body, content_type="application/octet-stream", etag='"v1"', path=None):
        def respond(handler):
            headers = {"Content-Type": content_type, "ETag": etag, "Cache-Control": "max-age=31536000"}
            span = re.fullmatch(r"bytes=(\d*)-(\d*)", handler.headers.get("Range", ""))
            if handler.headers["If-None-Match"] == etag:
                handler.head(headers, 304)
            elif span and int(span[1] or 0) >= len(body):
                handler.reply(b"", status=416)
            elif span:
                first = int(span[1]) if span[1] else len(body) - int(span[2])
                last = min(int(span[2]), len(body) - 1) if span[1] and span[2] else len(body) - 1
                headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
                handler.reply(body[first : last + 1], headers, 206)
            else:
                handler.reply(body, headers)

        return self.script(respond, path)
