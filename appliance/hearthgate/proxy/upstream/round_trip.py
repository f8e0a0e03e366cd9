"""What a request to an origin is charged, and how its failure is worded, in either HTTP version."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from hearthgate.http.budget import Lease
from hearthgate.http.messages import InvalidMessage, Request, RequestFailure, Response
from hearthgate.http.stream import SMALL_BUFFER_BYTES

# A chunk of a body is kept as it was read, as it was parsed and as it was filtered, until it has been sent.
CHUNK_COPIES = 3
# A request is charged at least this much: its objects, and the chunks that it needs when the budget is tight.
ROUND_TRIP_BYTES = 32 * 2**10 + (CHUNK_COPIES + 2) * SMALL_BUFFER_BYTES

BROKEN = (OSError, EOFError, InvalidMessage)

Inform = Callable[[Response], Awaitable[None]]


class Unanswered(RequestFailure):
    """The connection or the stream ended without a response."""

    is_unprocessed = False
    """The origin promises that it has not acted on the request, so that any request may be sent again."""
    needs_http1 = False
    """The origin has asked for HTTP/1.1."""
    blames_http2 = False
    """One side found fault with the other's HTTP/2, so HTTP/1.1 may do better."""


class RoundTrip(ABC):
    """One request and its response."""

    def __init__(self, host: str, lease: Lease | None) -> None:
        self._host = host
        self._lease = lease
        self._head_bytes = 0
        self._upload: asyncio.Task[None] | None = None

    @abstractmethod
    async def run(self, request: Request, inform: Inform | None) -> Response:
        """Return the final response, whose body may still be arriving. Both raise `RequestFailure`."""

    @abstractmethod
    def close(self) -> None:
        """End whatever is left of them."""

    def _stop_upload(self) -> None:
        if self._upload:
            self._upload.cancel()
            self._upload = None  # The task's traceback refers back to this, and would keep the body.

    def _charge(self, chunk_bytes: int) -> None:
        if self._lease:
            beyond_small = max(0, chunk_bytes - SMALL_BUFFER_BYTES)
            self._lease.set(ROUND_TRIP_BYTES + self._head_bytes + CHUNK_COPIES * beyond_small)

    def _failure(self, error: Exception, *, answered: bool = True) -> RequestFailure:
        host = self._host
        if isinstance(error, TimeoutError):
            return RequestFailure(504, "The site stopped answering", f"{host} has been silent for too long.")
        if isinstance(error, InvalidMessage):
            return RequestFailure(
                502, "The site's reply is broken", f"{host} did not send valid HTTP: {error}"
            )
        kind = RequestFailure if answered else Unanswered
        return kind(502, "The site hung up", f"{host} closed the connection before its reply was complete.")
