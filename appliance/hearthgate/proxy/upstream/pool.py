"""Fetching from origins over HTTP/2 or HTTP/1.1, and trying again where that is safe."""

import ssl
from contextlib import ExitStack
from functools import partial
from http import HTTPStatus
from http.client import HTTP_PORT

from yarl import URL

from hearthgate.http.bodies import collect
from hearthgate.http.budget import Lease
from hearthgate.http.http2_client import Http2Client
from hearthgate.http.http2_session import DEFAULT_WINDOW_BYTES
from hearthgate.http.http2_streams import STREAM_BYTES
from hearthgate.http.messages import Destination, Headers, Request, RequestFailure, Response
from hearthgate.http.stream import TLS_STREAM_BYTES, Stream
from hearthgate.proxy.upstream.attempts import Attempts
from hearthgate.proxy.upstream.certificates import Verifier, check_not_turned_away
from hearthgate.proxy.upstream.dialer import Dialer, certificate_demand
from hearthgate.proxy.upstream.http1_trip import Http1RoundTrip
from hearthgate.proxy.upstream.http2_trip import Http2RoundTrip
from hearthgate.proxy.upstream.idle import IDLE_SECONDS, IdleConnections, PoolKey
from hearthgate.proxy.upstream.resumption import OriginSessions, SessionKey
from hearthgate.proxy.upstream.round_trip import ROUND_TRIP_BYTES, Inform, RoundTrip, Unanswered
from hearthgate.proxy.upstream.shared import SharedConnections
from hearthgate.proxy.upstream.trust import Trust

# This is set aside for a new connection or for a stream's first window, each of which then charges itself.
OPENING_BYTES = max(TLS_STREAM_BYTES, STREAM_BYTES + DEFAULT_WINDOW_BYTES)
MAX_ISSUER_BYTES = 2**16
MAX_ISSUER_REDIRECTS = 3

# These schemes authenticate a connection, so they need one that carries a request at a time.
_CONNECTION_SCHEMES = ("ntlm ", "negotiate ")
_BOTH_VERSIONS = ("h2", "http/1.1")


class UpstreamPool:
    """Sends requests to origins, whose certificates it verifies, and keeps their connections for reuse."""

    def __init__(self, dialer: Dialer, trust: Trust) -> None:
        self._dialer = dialer
        self._trust = trust
        self._verifier = Verifier(dialer, trust, self._download_issuer)
        self._sessions = OriginSessions()
        self._idle = IdleConnections()
        self._shared = SharedConnections()

    async def fetch(
        self,
        client: str,
        destination: Destination,
        request: Request,
        cleanup: ExitStack,
        lease: Lease | None = None,
        inform: Inform | None = None,
    ) -> Response:
        """Return the origin's response, whose body may still be arriving. Interim responses go to `inform`.

        The connection returns to the pool when the body ends. If `cleanup` is closed before that, the
        transfer is ended. Both this call and reading the body raise `RequestFailure`.

        `lease` is charged for what is in flight. The first fetch on it waits for room, and may raise
        `BudgetError`. Later ones do not wait, so that a request that has begun can always end.
        """
        if lease and not lease.size:
            await lease.resize(ROUND_TRIP_BYTES + OPENING_BYTES)
        key = client, destination
        host = destination.name
        if request.headers.get("Authorization", "").lower().startswith(_CONNECTION_SCHEMES):
            self._shared.use_http1(key)
        attempts = Attempts(request, cleanup, may_use_http2=destination.tls and lease is not None)
        while True:
            connection = await self._reuse(key, attempts) or await self._dial(key, attempts, lease)
            trip: RoundTrip
            if isinstance(connection, Stream):
                stream = connection
                trip = Http1RoundTrip(host, lease, stream, partial(self._idle.keep, key))
            else:
                assert lease
                stream = connection.stream
                trip = Http2RoundTrip(host, lease, connection)
                attempts.keep_body(lease.holder)
            cleanup.callback(trip.close)
            try:
                response = await trip.run(attempts.next_request(), inform)
            except Unanswered as failure:
                trip.close()
                if failure.needs_http1:
                    self._shared.use_http1(key)
                if attempts.may_follow(failure):
                    continue
                # Under TLS 1.3, an origin turns down a client only after the handshake has ended.
                if attempts.has_dialled and (demand := certificate_demand(stream, host)):
                    raise demand from None
                raise
            if attempts.has_dialled and stream.tls:
                self._sessions.keep(stream.tls)
            await check_not_turned_away(stream, host, response)
            return response

    async def connect(self, client: str, destination: Destination) -> Stream:
        """Open a new connection, and verify the origin if it uses TLS. Raises `RequestFailure`."""
        if not destination.tls:
            return await self._dialer.connect(client, destination, None)
        key = await self._dialer.session_key(client, destination)
        stream = await self._resume(key, destination) or await self._verifier.connect(client, destination)
        assert stream.tls
        self._sessions.note_verified(key, stream.tls)
        return stream

    def close_idle(self) -> None:
        """Close the connections that have been idle too long, or that the origin closed or wrote to."""
        self._idle.close(IDLE_SECONDS)

    def close(self) -> None:
        self._idle.close(0)
        self._shared.close()

    async def _resume(self, key: SessionKey, destination: Destination) -> Stream | None:
        """Offer the origin a session. Return None if there is none, or a full handshake may do better."""
        session = self._sessions.find(key)
        if not session:
            return None
        try:
            return await self._dialer.connect(key.client, destination, self._trust.context, session)
        except ssl.SSLCertVerificationError:
            pass  # The origin has declined the session, and `Verifier` must look into its certificate.
        except RequestFailure as failure:
            if failure.status != HTTPStatus.BAD_GATEWAY:
                raise
        self._sessions.forget(key)
        return None

    async def _reuse(self, key: PoolKey, attempts: Attempts) -> Http2Client | Stream | None:
        if attempts.may_use_http2:
            shared = await self._shared.find(key, is_repeatable=attempts.is_repeatable)
            if shared:
                return shared
        return self._idle.take(key, attempts.max_idle_seconds)

    async def _dial(self, key: PoolKey, attempts: Attempts, lease: Lease | None) -> Http2Client | Stream:
        attempts.note_dial()
        if lease:
            lease.set(max(ROUND_TRIP_BYTES, lease.size - TLS_STREAM_BYTES))  # The connection charges itself.
        client, destination = key
        if attempts.may_use_http2 and self._shared.may_speak_http2(key):
            offering_both = destination._replace(protocols=_BOTH_VERSIONS)
            return await self._shared.dial(key, partial(self.connect, client, offering_both))
        return await self.connect(client, destination)

    async def _download_issuer(self, client: str, url: URL) -> bytes:
        """Raises `RequestFailure` if the download fails, and `ValueError` if it cannot be a certificate."""
        for _ in range(1 + MAX_ISSUER_REDIRECTS):
            if url.scheme != "http":
                break
            host = url.raw_host or ""
            request = Request("GET", url.raw_path_qs, Headers(Host=url.host_port_subcomponent or ""))
            destination = Destination(host, host, url.port or HTTP_PORT, tls=False)
            with ExitStack() as cleanup:
                response = await self.fetch(client, destination, request, cleanup)
                if 300 <= response.status < 400:
                    url = url.join(URL(response.headers.get("Location", "")))
                elif file := await collect(response.body, MAX_ISSUER_BYTES):
                    return file
                else:
                    break
        raise ValueError("no certificate is there")
