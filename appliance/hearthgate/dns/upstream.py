"""Asking other servers: plain, over TLS or over HTTPS, each in turn until one answers."""

import asyncio
import logging
import ssl
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import certifi
import dns.asyncquery
import dns.exception
import dns.message
import dns.query
import dns.rcode
from dns.message import Message

from hearthgate.config import Upstream

if TYPE_CHECKING:
    import aiohttp

ANSWER_SECONDS = 2.0
ROUNDS = 2
SHUN_SECONDS = 30.0
MAX_IDLE_STREAMS = 4
_MEDIA_TYPE = "application/dns-message"

_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

log = logging.getLogger(__name__)


class Upstreams:
    def __init__(self, extra_roots: Path | None) -> None:
        self._extra_roots = extra_roots
        self._failed: dict[Upstream, float] = {}
        self._idle: defaultdict[Upstream, list[_Stream]] = defaultdict(list)
        self._session: aiohttp.ClientSession | None = None

    async def ask(self, servers: Sequence[Upstream], query: Message) -> Message | None:
        """A reply that matches the query and settles it, or None."""
        now, declined = time.monotonic(), set()
        # A server that has just failed goes last, so that it delays one query and not all.
        for server in ROUNDS * sorted(servers, key=lambda each: now < self._failed.get(each, 0)):
            if server in declined:
                continue
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    reply = await self._exchange(server, query)
                if not query.is_response(reply):
                    raise dns.query.BadResponse
            except (OSError, EOFError, dns.exception.DNSException) as error:
                if time.monotonic() > self._failed.get(server, 0):
                    log.warning("The DNS server %s failed: %s", server.host, str(error) or "no answer")
                    self._failed[server] = time.monotonic() + SHUN_SECONDS
                continue
            self._failed.pop(server, None)
            if reply.rcode() in (dns.rcode.NOERROR, dns.rcode.NXDOMAIN):
                return reply
            declined.add(server)
        return None

    async def close(self) -> None:
        for streams in self._idle.values():
            for _, writer in streams:
                writer.close()
        if self._session:
            await self._session.close()

    async def _exchange(self, server: Upstream, query: Message) -> Message:
        if server.scheme == "https":
            return await self._over_https(server, query)
        if server.scheme == "udp":
            try:
                # A new socket gives each query a random port. Replies that do not match are waited out.
                return await dns.asyncquery.udp(
                    query,
                    server.host,
                    port=server.port,
                    raise_on_truncation=True,
                    ignore_unexpected=True,
                    ignore_errors=True,
                )
            except dns.message.Truncated:
                pass
        if idle := self._idle[server]:
            try:
                return await self._over_stream(server, idle.pop(), query)
            except (ConnectionError, EOFError):
                pass  # the server has closed it since
        tls = self._tls if server.scheme == "tls" else None
        stream = await asyncio.open_connection(
            server.host, server.port, ssl=tls, server_hostname=server.name if tls else None
        )
        return await self._over_stream(server, stream, query)

    async def _over_stream(self, server: Upstream, stream: _Stream, query: Message) -> Message:
        reader, writer = stream
        try:
            if writer.is_closing():
                raise EOFError
            writer.write(query.to_wire(prepend_length=True))
            reply = dns.message.from_wire(
                await reader.readexactly(int.from_bytes(await reader.readexactly(2)))
            )
        except BaseException:
            writer.close()
            raise
        if len(self._idle[server]) < MAX_IDLE_STREAMS and query.is_response(reply):
            self._idle[server].append(stream)
        else:
            writer.close()
        return reply

    async def _over_https(self, server: Upstream, query: Message) -> Message:
        import aiohttp

        self._session = self._session or aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        headers = {"Content-Type": _MEDIA_TYPE, "Accept": _MEDIA_TYPE}
        try:
            async with self._session.post(
                server.url,
                data=query.to_wire(),
                headers=headers,
                ssl=self._tls,
                server_hostname=server.name,
                raise_for_status=True,
            ) as response:
                return dns.message.from_wire(await response.read())
        except aiohttp.ClientError as error:
            raise ConnectionError(error) from error

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        for file in filter(None, (Path(certifi.where()), self._extra_roots)):
            context.load_verify_locations(file)
        return context
