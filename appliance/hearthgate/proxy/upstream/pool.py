"""Fetching from origins over pooled HTTP/1.1 connections."""

import asyncio
import ssl
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, suppress

from cryptography import x509
from yarl import URL

from hearthgate.http.bodies import collect
from hearthgate.http.http1_codec import (
    InvalidMessage,
    ResponseHead,
    ResponseReader,
    encode_head,
    write_message,
)
from hearthgate.http.messages import Body, Destination, Headers, Request, RequestFailure, Response, end_to_end
from hearthgate.http.stream import SILENCE_SECONDS, Stream
from hearthgate.proxy.upstream.dialer import Dialer
from hearthgate.proxy.upstream.trust import Trust, issuer_address, peeking_context

IDLE_SECONDS = 60.0
MAX_IDLE = 512
# A request that cannot be repeated does not risk a connection that the origin may be closing.
FRESH_SECONDS = 2.0
MAX_MISSING_ISSUERS = 3
MAX_ISSUER_BYTES = 2**16
ISSUER_SECONDS = 10.0

_IDEMPOTENT = {"GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"}
_ISSUER_UNKNOWN = (20, 21)  # OpenSSL's X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY, _VERIFY_LEAF_SIGNATURE
_BROKEN = (OSError, EOFError, InvalidMessage)

_PoolKey = tuple[str, Destination]
"""Devices share no connection: some kinds of authentication belong to one."""


class _Unanswered(RequestFailure):
    """The connection ended before the first byte of a reply."""


class UpstreamPool:
    def __init__(self, dialer: Dialer, trust: Trust) -> None:
        self._dialer, self._trust = dialer, trust
        self._idle: dict[_PoolKey, list[tuple[float, Stream]]] = {}
        self._idle_count = 0

    async def fetch(
        self,
        client: str,
        destination: Destination,
        request: Request,
        cleanup: ExitStack,
        inform: Callable[[Response], None] | None = None,
    ) -> Response:
        """The response, with its body still to be read. Closing `cleanup` gives up the connection."""
        key = client, destination
        repeatable = request.method in _IDEMPOTENT and isinstance(request.body, bytes)
        if stream := self._take_idle(key, IDLE_SECONDS if repeatable else FRESH_SECONDS):
            try:
                return await cleanup.enter_context(_RoundTrip(self, key, stream)).run(request, inform)
            except _Unanswered:
                if not repeatable:
                    raise
        stream = await self.connect(client, destination)
        return await cleanup.enter_context(_RoundTrip(self, key, stream)).run(request, inform)

    async def connect(self, client: str, destination: Destination, *, complete_chain: bool = True) -> Stream:
        try:
            return await self._dialer.connect(
                client, destination, self._trust.context if destination.tls else None
            )
        except ssl.SSLCertVerificationError as error:
            if complete_chain and error.verify_code in _ISSUER_UNKNOWN:
                with suppress(RequestFailure, ValueError, TimeoutError):
                    async with asyncio.timeout(ISSUER_SECONDS):
                        await self._fetch_missing_issuers(client, destination)
                return await self.connect(client, destination, complete_chain=False)
            detail = f"The certificate of {destination.name} cannot be trusted: {error.verify_message}"
            raise RequestFailure(502, "The site's certificate is not valid", detail) from None

    def keep(self, key: _PoolKey, stream: Stream) -> None:
        if self._idle_count >= MAX_IDLE:
            self._close_idle(next(iter(self._idle)), 0)
        self._idle.setdefault(key, []).append((time.monotonic(), stream))
        self._idle_count += 1

    def close_idle(self, older_than: float = IDLE_SECONDS) -> None:
        for key in list(self._idle):
            self._close_idle(key, older_than)

    def _close_idle(self, key: _PoolKey, older_than: float) -> None:
        now, kept = time.monotonic(), []
        for since, stream in self._idle.pop(key):
            if now - since < older_than and stream.is_quiet:
                kept.append((since, stream))
            else:
                stream.close()
                self._idle_count -= 1
        if kept:
            self._idle[key] = kept

    def _take_idle(self, key: _PoolKey, max_age: float) -> Stream | None:
        idle = self._idle.get(key)
        while idle and time.monotonic() - idle[-1][0] < max_age:
            _, stream = idle.pop()
            self._idle_count -= 1
            if not idle:
                del self._idle[key]
            if stream.is_quiet:
                return stream
            stream.close()
        return None

    async def _fetch_missing_issuers(self, client: str, destination: Destination) -> None:
        """Browsers complete a chain that the origin left short, so sites get away with it."""
        probe = await self._dialer.connect(client, destination, peeking_context("http/1.1"))
        leaf = probe.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        probe.abort()
        chain = [x509.load_der_x509_certificate(leaf)]
        while len(chain) <= MAX_MISSING_ISSUERS and (address := issuer_address(chain[-1])):
            found = await self._download(client, URL(address))
            load = (
                x509.load_pem_x509_certificate
                if found.startswith(b"-----")
                else x509.load_der_x509_certificate
            )
            chain.append(load(found))
            if self._trust.adopt(chain[1:]):
                return

    async def _download(self, client: str, url: URL) -> bytes:
        host = url.raw_host or ""
        request = Request("GET", url.raw_path_qs, Headers(Host=url.host_port_subcomponent or ""))
        with ExitStack() as cleanup:
            body = (
                await self.fetch(client, Destination(host, host, url.port or 80, False), request, cleanup)
            ).body
            return await collect(body, MAX_ISSUER_BYTES) or b""


class _RoundTrip:
    """One request and its response on one connection."""

    def __init__(self, origins: UpstreamPool, key: _PoolKey, stream: Stream) -> None:
        self._origins, self._key = origins, key
        self._stream: Stream | None = stream
        self._upload: asyncio.Task[None] | None = None

    def __enter__(self) -> "_RoundTrip":
        return self

    def __exit__(self, *_: object) -> None:
        if self._upload:
            self._upload.cancel()
        if self._stream:
            self._stream.close()

    async def run(self, request: Request, inform: Callable[[Response], None] | None) -> Response:
        stream = self._stream
        assert stream
        reader = ResponseReader(stream, request.method)
        try:
            self._send(stream, request)
            head, body = await reader.next_message(SILENCE_SECONDS)
            while head.status < 200 and head.status != 101:
                if inform:
                    inform(Response(head.status, end_to_end(head.headers), reason=head.reason))
                head, body = await reader.next_message(SILENCE_SECONDS)
            response = Response(head.status, end_to_end(head.headers), body, head.reason)
        except _BROKEN as error:
            raise self._failure(error, answered=reader.received_bytes > 0) from None
        if head.status == 101:
            if not (request.upgrade and head.upgrade):
                raise self._failure(InvalidMessage("an upgrade that nobody asked for"))
            response.headers["Upgrade"] = head.upgrade
            response.switched = stream
        elif isinstance(body, bytes):
            self._release(reader, head)
        else:
            response.body = self._rest(body, reader, head)
        return response

    def _send(self, stream: Stream, request: Request) -> None:
        body, framing = request.body, ""
        chunked = not isinstance(body, bytes) and "Content-Length" not in request.headers
        if chunked:
            framing = "Transfer-Encoding: chunked\r\n"
        elif isinstance(body, bytes) and (body or "Content-Length" in request.headers):
            request.headers["Content-Length"] = str(len(body))
        elif request.method in ("POST", "PUT", "PATCH"):
            request.headers.setdefault("Content-Length", "0")
        if request.upgrade:
            framing += f"Connection: Upgrade\r\nUpgrade: {request.upgrade}\r\n"
        head = encode_head(f"{request.method} {request.target} HTTP/1.1", request.headers, framing)
        if isinstance(body, bytes):
            stream.write(head, body)
        else:  # the origin may answer before the upload ends
            self._upload = asyncio.create_task(self._send_body(stream, head, body, chunked))

    async def _send_body(self, stream: Stream, head: bytes, body: Body, chunked: bool) -> None:
        try:
            await write_message(stream, head, body, chunked=chunked)
        except _BROKEN:
            stream.abort()  # so that the origin cannot take a part for the whole
        else:
            self._upload = None

    async def _rest(
        self, body: AsyncIterator[bytes], reader: ResponseReader, head: ResponseHead
    ) -> AsyncIterator[bytes]:
        try:
            async for chunk in body:
                yield chunk
        except _BROKEN as error:
            raise self._failure(error) from None
        self._release(reader, head)

    def _release(self, reader: ResponseReader, head: ResponseHead) -> None:
        if self._stream and head.keep_alive and not reader.has_more and not self._upload:
            self._origins.keep(self._key, self._stream)
            self._stream = None

    def _failure(self, error: Exception, *, answered: bool = True) -> RequestFailure:
        name = self._key[1].name
        if isinstance(error, TimeoutError):
            return RequestFailure(504, "The site stopped answering", f"{name} has been silent for too long.")
        if isinstance(error, InvalidMessage):
            cause = " ".join(str(error).split(":")[0].split())
            return RequestFailure(
                502, "The site's reply is broken", f"{name} did not send valid HTTP: {cause}"
            )
        kind = RequestFailure if answered else _Unanswered
        return kind(502, "The site hung up", f"{name} closed the connection before its reply was complete.")
