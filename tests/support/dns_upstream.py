"""A DNS server for the box to ask. Names that it was not told about are at 127.0.0.1."""

import socketserver
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress

import dns.exception
import dns.message
import dns.rcode
import dns.rrset

SOA = "ns.test. admin.test. 1 1 1 1 60"


class DnsUpstream(ExitStack):
    def __init__(self, tls=None, address="127.0.0.1", port=0):
        super().__init__()
        self.records, self.asked, self.missing = {}, Counter(), set()
        self.delay, self.silent, self.connections = 0, False, 0
        self.tamper = lambda reply: [reply]
        upstream = self

        class Datagrams(socketserver.BaseRequestHandler):
            def handle(self):
                for reply in upstream.replies(self.request[0], 1232):
                    self.request[1].sendto(reply, self.client_address)

        class Streams(socketserver.BaseRequestHandler):
            def handle(self):
                upstream.connections += 1
                with (
                    suppress(OSError),
                    tls.wrap_socket(self.request, server_side=True) if tls else self.request as sock,
                ):
                    while length := sock.recv(2):
                        for reply in upstream.replies(sock.recv(int.from_bytes(length)), 65535):
                            sock.sendall(len(reply).to_bytes(2) + reply)

        self.port = self._start(socketserver.ThreadingTCPServer((address, port), Streams))
        self._start(socketserver.ThreadingUDPServer((address, self.port), Datagrams))
        self.address = f"{address}:{self.port}"

    def _start(self, server):
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        self.enter_context(server)
        self.callback(server.shutdown)
        return server.server_address[1]

    def add(self, name, kind, *values, ttl=300):
        self.records[f"{name}.", kind] = dns.rrset.from_text(f"{name}.", ttl, "IN", kind, *values)

    def replies(self, packet, max_size):
        query = dns.message.from_wire(packet)
        name, kind = str(query.question[0].name).lower(), query.question[0].rdtype.name
        self.asked[name[:-1]] += 1
        time.sleep(self.delay)
        reply = dns.message.make_response(query, recursion_available=True)
        while cname := self.records.get((name, "CNAME")):
            reply.answer.append(cname)
            name = str(cname[0].target)
        if name[:-1] in self.missing or (
            name.endswith(".com.") and not any(name == known for known, _ in self.records)
        ):
            reply.set_rcode(dns.rcode.NXDOMAIN)
        elif (name, kind) in self.records:
            reply.answer.append(self.records[name, kind])
        elif kind == "A":
            reply.answer.append(dns.rrset.from_text(name, 300, "IN", "A", "127.0.0.1"))
        if not reply.answer or reply.answer[-1].rdtype.name != kind:
            reply.authority.append(dns.rrset.from_text("test.", 300, "IN", "SOA", SOA))
        tampered = [] if self.silent else self.tamper(reply)
        return [each.to_wire(max_size=max_size, prefer_truncation=True) for each in tampered]
