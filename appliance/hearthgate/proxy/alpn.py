"""Telling TLS that carries no web pages from TLS that might, by what the client offers to speak."""

from contextlib import suppress

from cachetools import TTLCache

from hearthgate.http.client_hello import ClientHello
from hearthgate.http.messages import Destination, RequestFailure
from hearthgate.proxy.upstream.dialer import Dialer
from hearthgate.proxy.upstream.trust import peeking_context

REMEMBERED = 2048
REMEMBER_SECONDS = 24 * 3600

# Mail, directory, chat, push and call services, whose clients often name no protocol. Browsers always do.
_SERVICE_PORTS = {465, 563, 636, 990, 993, 995, 5061, 5223, 5228, 5349, 6697, 8883}


class AlpnClassifier:
    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        self._grpc: TTLCache[tuple[str, str, int], bool] = TTLCache(REMEMBERED, REMEMBER_SECONDS)

    async def is_web(self, client: str, destination: Destination, hello: ClientHello) -> bool:
        offered = hello.protocols
        if not offered:
            return destination.port not in _SERVICE_PORTS
        if any(protocol.startswith("http/1") for protocol in offered):
            return True  # every browser offers it
        if "h2" not in offered or "grpc-exp" in offered:
            return False
        # HTTP/2 alone is gRPC, or a tool that can fetch a picture. Without proof, it is taken for the tool.
        key = client, destination.name, destination.port
        if key not in self._grpc:
            self._grpc[key] = not await self._speaks(client, destination, "http/1.1") and await self._speaks(
                client, destination, "h2"
            )
        return not self._grpc[key]

    def note_grpc(self, client: str, name: str, port: int) -> None:
        """Affects only hellos that offer HTTP/2 alone, so no browser can bring about its own exemption."""
        self._grpc[client, name, port] = True

    async def _speaks(self, client: str, destination: Destination, protocol: str) -> bool:
        with suppress(RequestFailure):
            probe = await self._dialer.connect(client, destination, peeking_context(protocol))
            chosen = probe.protocol
            probe.abort()
            return chosen == protocol
        return False
