"""Reading the server name and the offered protocols from a TLS ClientHello (RFC 8446, 4.1.2)."""

from dataclasses import dataclass

from hearthgate.policy.domains import split_authority

HANDSHAKE = 22
MAX_HELLO_BYTES = 2**15  # with post-quantum key shares, real ones take about 2 KB
_RECORD_HEADER = 5
_CLIENT_HELLO, _SERVER_NAME, _ALPN = 1, 0, 16


class HelloError(Exception):
    pass


@dataclass(frozen=True, slots=True)
class ClientHello:
    server_name: str | None
    protocols: tuple[str, ...]

    @property
    def offers_only_http2(self) -> bool:
        return self.protocols == ("h2",)


@dataclass(frozen=True, slots=True)
class Incomplete:
    needs: int
    """The fewest bytes, counted from the start, that are worth another look."""


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def __bool__(self) -> bool:
        return self._position < len(self._data)

    def take(self, count: int) -> bytes:
        start, self._position = self._position, self._position + count
        if self._position > len(self._data):
            raise HelloError("a length points past the end")
        return self._data[start : self._position]

    def number(self, width: int) -> int:
        return int.from_bytes(self.take(width))

    def vector(self, width: int) -> bytes:
        return self.take(self.number(width))


def read_client_hello(data: bytes) -> ClientHello | Incomplete:
    message, position = bytearray(), 0
    # The message may be spread over several records (RFC 8446, 5.1).
    while len(message) < 4 or len(message) < 4 + int.from_bytes(message[1:4]):
        start = position + _RECORD_HEADER
        if len(data) < start:
            return Incomplete(start)
        end = start + int.from_bytes(data[start - 2 : start])
        if data[position] != HANDSHAKE or end == start:
            raise HelloError("not a handshake record")
        if end > MAX_HELLO_BYTES:
            raise HelloError(f"over {MAX_HELLO_BYTES} bytes")
        if len(data) < end:
            return Incomplete(end)
        message += data[start:end]
        position = end
    whole = _Cursor(bytes(message))
    if whole.number(1) != _CLIENT_HELLO:
        raise HelloError("not a ClientHello")
    extensions = _extensions(_Cursor(whole.vector(3)))
    return ClientHello(_server_name(extensions.get(_SERVER_NAME)), _protocols(extensions.get(_ALPN)))


def _extensions(hello: _Cursor) -> dict[int, bytes]:
    hello.take(2 + 32)  # version, random
    for width in (1, 2, 1):  # session id, cipher suites, compression methods
        hello.vector(width)
    listed = _Cursor(hello.vector(2) if hello else b"")
    extensions: dict[int, bytes] = {}
    while listed:
        kind = listed.number(2)
        if kind in extensions:  # the origin might believe the other one
            raise HelloError("an extension is repeated")
        extensions[kind] = listed.vector(2)
    return extensions


def _server_name(extension: bytes | None) -> str | None:
    if extension is None:
        return None
    names = _Cursor(_Cursor(extension).vector(2))
    names.take(1)  # name type
    try:
        name = names.vector(2).decode("ascii")
        return split_authority(f"[{name}]" if name.count(":") > 1 else name)[0]
    except ValueError:
        raise HelloError("the server name is not a host name") from None


def _protocols(extension: bytes | None) -> tuple[str, ...]:
    names = _Cursor(_Cursor(extension).vector(2) if extension else b"")
    protocols = []
    while names:
        protocols.append(names.vector(1).decode("latin-1"))
    return tuple(protocols)
