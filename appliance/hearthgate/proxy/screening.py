"""Looking into a response for a filtered device. Pictures are held and judged; the rest streams."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass

from hearthgate.content.codings import CodingError, Decoder
from hearthgate.content.placeholders import badge_svg
from hearthgate.content.sniff import Content, sniff, too_short_to_tell
from hearthgate.policy.household import Device
from hearthgate.proxy.messages import Body, Destination, Failure, Request, Response, has_no_body
from hearthgate.proxy.pictures import PictureGate
from hearthgate.scan.scanner import MAX_PICTURE_BYTES, TOO_LARGE


@dataclass(slots=True)
class Screening:
    gate: PictureGate
    device: Device
    destination: Destination
    request: Request
    fetch: Callable[[Request], Awaitable[Response]]
    cleanup: ExitStack

    async def run(self) -> Response:
        response = await self.fetch(self.request)
        if has_no_body(self.request.method, response.status):
            return response
        try:
            return await self._screen(response)
        except CodingError as error:
            raise Failure(502, "The site's reply cannot be read", f"It was not relayed: {error}.") from None

    async def _screen(self, response: Response) -> Response:
        decoder = Decoder(",".join(response.headers.getall("Content-Encoding", ())))
        chunks, raw, decoded = _chunks(response.body), [], bytearray()
        async for chunk in chunks:
            raw.append(chunk)
            decoded += b"".join(decoder.feed(chunk))
            if not too_short_to_tell(bytes(decoded[:64])):
                break
        if sniff(bytes(decoded[:512])) is not Content.PICTURE:
            if not isinstance(response.body, bytes):
                response.body = _after(b"".join(raw), chunks)
            return response
        async for chunk in chunks:
            raw.append(chunk)
            decoded += b"".join(decoder.feed(chunk))
            if len(decoded) > MAX_PICTURE_BYTES:
                break
        picture = TOO_LARGE if len(decoded) > MAX_PICTURE_BYTES else bytes(decoded)
        judgement = await self.gate.check(self.device, self.destination.name, picture)
        response.body = b"".join(raw)
        if judgement.blocked:
            for name in ("Content-Encoding", "ETag", "Last-Modified", "Expires"):
                response.headers.popall(name, None)
            response.headers.update({"Content-Type": "image/svg+xml", "Cache-Control": "no-store"})
            response.body = badge_svg(judgement.scan)
        return response


async def _chunks(body: Body) -> AsyncIterator[bytes]:
    if isinstance(body, bytes):
        yield body
    else:
        async for chunk in body:
            yield chunk


async def _after(start: bytes, rest: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    yield start
    async for chunk in rest:
        yield chunk
