"""TLS for a `Stream`, as bytes in and bytes out.

The event loop's own TLS keeps over 1 MB for a connection that has once been busy. It neither reports those
buffers nor lets them be made smaller, so the memory budget could not cover them.
"""

import ssl
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress

RECORD_BYTES = 2**14  # RFC 8446, 5.1
# OpenSSL's memory buffers never shrink, so bytes go through them this many at a time.
SLICE_BYTES = 2**16

_RECORD_HEADER = struct.Struct(">BxxH")
_HANDSHAKE_RECORD = 22
_ENCRYPTED_RECORD = 23
_CERTIFICATE_MESSAGE = b"\x0b"


class TlsSession:
    """One side of a TLS connection. It is the client's side if it has a `server_name` to ask for."""

    def __init__(
        self,
        context: ssl.SSLContext,
        server_name: str | None = None,
        protocols: Sequence[str] = (),
        session: ssl.SSLSession | None = None,
    ) -> None:
        if protocols:  # Python takes ALPN offers only through the context, and each session copies them.
            context.set_alpn_protocols(protocols)
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self.ssl = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name, session)
        self.has_ended = False
        """The peer has sent its close_notify."""
        self.error: ssl.SSLError | None = None
        """Why nothing more can be decrypted."""
        self.was_asked_for_certificate = False
        """The server has asked for a client certificate, and got none. It may not mind."""
        self.handshake_bytes = 0
        """How much the peer sent until the handshake was complete."""
        self._is_client = server_name is not None
        self._has_shaken_hands = False
        # This follows once the handshake's last messages have been taken.
        self._is_established = False
        # Nothing can be encrypted in the middle of a renegotiation, so what is written then waits here.
        self._postponed = bytearray()
        self._most_in = 0
        self._most_out = 0

    @property
    def buffer_bytes(self) -> int:
        """How large the buffers have grown. OpenSSL allocates a third more than it needs."""
        return (self._most_in + self._most_out) * 4 // 3 + len(self._postponed)

    def shake_hands(self, received: bytes | memoryview) -> bool:
        """Go on with the handshake, and return whether it is complete. Raises `SSLError`."""
        self._incoming.write(received)
        self.handshake_bytes += len(received)
        self._most_in = max(self._most_in, len(received))
        try:
            self.ssl.do_handshake()
        except ssl.SSLWantReadError:
            return False
        self._has_shaken_hands = True
        return True

    def decrypt(self, received: bytes | memoryview) -> bytes:
        """Return the text of each record that these bytes complete, up to any that sets `error`."""
        if len(received) > self._most_in:
            self._most_in = min(len(received), SLICE_BYTES)
        records: list[bytes] = []
        for part in _slices(received):
            self._incoming.write(part)
            try:
                while self._incoming.pending and not self.has_ended:
                    record = self.ssl.read(RECORD_BYTES)
                    records.append(record)
                    self.has_ended = not record
            except ssl.SSLWantReadError:
                pass  # OpenSSL keeps the start of the next record.
            except ssl.SSLZeroReturnError:
                self.has_ended = True
            except ssl.SSLError as error:
                self.error = error.with_traceback(None)
                break
        return b"".join(records)

    def encrypt(self, data: bytes | memoryview) -> list[bytes]:
        if len(data) > self._most_out:
            self._most_out = min(len(data), SLICE_BYTES)
        if self._postponed:
            data = bytes(self._postponed + data)
            self._postponed.clear()
        encrypted: list[bytes] = []
        for part in _slices(data):
            try:
                self.ssl.write(part)
            except ssl.SSLWantReadError:
                self._postponed += data[len(encrypted) * SLICE_BYTES :]
                return [*encrypted, self._outgoing.read()]
            encrypted.append(self._outgoing.read())
        return encrypted

    def end(self) -> None:
        """Queue a close_notify."""
        with suppress(ssl.SSLError):
            self.ssl.unwrap()

    def own_messages(self) -> bytes:
        """Take what TLS itself has to send: its handshake, an alert, or the answer to a key update."""
        if self._postponed:
            return b"".join(self.encrypt(b""))
        messages = self._outgoing.read()
        if messages and self._is_client:
            self.was_asked_for_certificate |= self._answers_certificate_request(messages)
        self._is_established = self._has_shaken_hands
        return messages

    def _answers_certificate_request(self, messages: bytes) -> bool:
        """Python does not report a request for a certificate, but the client's records show its answer."""
        records = list(_records(messages))
        if self._is_established:  # A server renegotiates in order to ask, for a part of its site.
            return any(kind == _HANDSHAKE_RECORD for kind, _ in records)
        if self.ssl.version() == "TLSv1.3":  # Finished has a record to itself, and so has Certificate.
            return sum(kind == _ENCRYPTED_RECORD for kind, _ in records) > 1
        return records[0] == (_HANDSHAKE_RECORD, _CERTIFICATE_MESSAGE)


def _records(messages: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each record's type and the first byte of its content (RFC 8446, 5.1)."""
    at = 0
    while at < len(messages):
        kind, length = _RECORD_HEADER.unpack_from(messages, at)
        at += _RECORD_HEADER.size
        yield kind, messages[at : at + 1]
        at += length


def _slices(data: bytes | memoryview) -> Sequence[bytes | memoryview]:
    if len(data) <= SLICE_BYTES:
        return (data,)
    view = memoryview(data)
    return [view[start : start + SLICE_BYTES] for start in range(0, len(view), SLICE_BYTES)]
