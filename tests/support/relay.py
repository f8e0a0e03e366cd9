"""A local port that leads through the proxy's CONNECT, for programs that know no proxies."""

import select
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def through_connect(client, authority):
    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with client.tunnel(authority) as far, suppress(OSError):
                other = {far: self.request, self.request: far}
                while ready := select.select(list(other), [], [], 30)[0]:
                    if not (data := ready[0].recv(2**16)):
                        return
                    other[ready[0]].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
