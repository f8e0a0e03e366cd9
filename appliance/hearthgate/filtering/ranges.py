"""Responses that do not carry all of what they stand for: ranges and 304s.

Neither can be judged as it is, so the proxy asks the origin for more, and remembers what it learnt.
"""

import re
from dataclasses import dataclass

from cachetools import LRUCache, TTLCache

from hearthgate.content.pieces import streamed
from hearthgate.content.sniff import SNIFF_BYTES, Content
from hearthgate.filtering.body import collect, discard
from hearthgate.filtering.refetch import unconditional
from hearthgate.filtering.response import ResponseFilter
from hearthgate.filtering.video.sessions import VideoSessions
from hearthgate.http.messages import Destination, Fetch, Request, RequestFailure, Response, has_no_body

REMEMBERED = 20_000
REMEMBERED_KINDS = 2000
KIND_SECONDS = 600
# Text up to this size is screened whole, so that no range can cut through a data URL.
MAX_WHOLE_TEXT_BYTES = 8 * 2**20

_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-(\d{1,18})/(\d{1,18}|\*)")


class ValidatorCache:
    """Keys are hashes, so no address is kept."""

    def __init__(self) -> None:
        self.harmless: LRUCache[int, bool] = LRUCache(REMEMBERED)
        self.kinds: TTLCache[int, tuple[Content, bytes]] = TTLCache(REMEMBERED_KINDS, KIND_SECONDS)
        self.videos = VideoSessions()


@dataclass(slots=True)
class RangeHandler:
    destination: Destination
    request: Request
    fetch: Fetch
    screening: ResponseFilter
    memory: ValidatorCache
    _validator: str | None = None

    async def run(self) -> Response:
        response = await self.fetch(self.request)
        if response.status == 304 and self.request.method == "GET":
            return await self._not_modified(response)
        if has_no_body(self.request.method, response.status):
            return response
        if response.status == 206 and "Range" in self.request.headers:
            return await self._range(response)
        return await self._screen_whole(response)

    def remember(self) -> None:
        """Call once the response has been sent."""
        if self._validator and self.screening.harmless:
            self.memory.harmless[self._key(self._validator)] = True

    async def _screen_whole(self, response: Response) -> Response:
        if response.status == 200:
            self._validator = _validator_of(response)
        return await self.screening.screen(response)

    async def _not_modified(self, response: Response) -> Response:
        """The device may have cached it in a looser zone, or away from home."""
        headers = self.request.headers
        if (
            self._key(headers.get("If-None-Match") or headers.get("If-Modified-Since"))
            in self.memory.harmless
        ):
            return response
        whole = await self._ask_again()
        if whole.status == 304:
            return response
        whole = await self._screen_whole(whole)
        if whole.status != 200 or "no-store" in whole.headers.get("Cache-Control", ""):
            return whole
        if not self.screening.harmless:
            await discard(whole.body, MAX_WHOLE_TEXT_BYTES)  # text is screened as it is read
        if self.screening.harmless:
            return response
        return whole if isinstance(whole.body, bytes) else await self._screen_whole(await self._ask_again())

    async def _range(self, response: Response) -> Response:
        if self._key(_validator_of(response)) in self.memory.harmless:
            return response
        span = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        first, last, total = (int(span[1]), int(span[2]), span[3]) if span else (-1, -1, "*")
        body = self.screening.open(response)
        key = self._key((_validator_of(response), total))
        if first == 0 and last >= SNIFF_BYTES - 1:
            content, start = self.memory.kinds[key] = await body.sniff(), body.start[:SNIFF_BYTES]
        else:
            content, start = self.memory.kinds[key] = (
                self.memory.kinds.get(key) or await self._look_at_start()
            )
        if content is Content.OTHER:
            body.start = body.start or start
            return self.screening.screen_other(response, body)
        if content is Content.VIDEO:
            if span and not body.is_encoded:
                return await self.screening.video().screen(response, body, start, (first, last, total))
            return await self._screen_whole(await self._ask_again())
        small = total.isdigit() and int(total) <= MAX_WHOLE_TEXT_BYTES
        if content is Content.TEXT and span and not small and not body.is_encoded:
            return self.screening.screen_part_of_text(response, body)

        whole = await self._screen_whole(await self._ask_again())
        if whole.status == 200 and span:
            if small and not body.is_encoded and not isinstance(whole.body, bytes):
                await self.screening.lease.part()(int(total))
                if (text := await collect(whole.body, MAX_WHOLE_TEXT_BYTES)) is None:
                    raise RequestFailure(
                        502, "Part of a file cannot be checked", "Its length keeps changing."
                    )
                whole.body = text
            if (
                isinstance(whole.body, bytes)
                and str(len(whole.body)) == total
                and not self.screening.replaced
            ):
                whole.headers["Content-Range"] = response.headers["Content-Range"]
                part = memoryview(whole.body)[first : last + 1]
                whole.headers["Content-Length"] = str(len(part))
                return Response(206, whole.headers, streamed(part))
        return whole  # a server may always ignore Range (RFC 9110, 14.2)

    async def _look_at_start(self) -> tuple[Content, bytes]:
        start = await self.fetch(unconditional(self.request, Range=f"bytes=0-{SNIFF_BYTES - 1}"))
        if start.status not in (200, 206):
            raise RequestFailure(
                502, "Part of a file cannot be checked", f"Asked for its start, the site said {start.status}."
            )
        body = self.screening.open(start)
        return await body.sniff(), body.start[:SNIFF_BYTES]

    async def _ask_again(self) -> Response:
        response = await self.fetch(unconditional(self.request))
        if response.status == 206:
            raise RequestFailure(502, "Part of a file cannot be checked", "The site will not send all of it.")
        return response

    def _key(self, version: object) -> int:
        address = self.destination, self.request.headers.get("Host"), self.request.target
        return hash((address, version, self.screening.model))


def _validator_of(response: Response) -> str | None:
    return response.headers.get("ETag") or response.headers.get("Last-Modified")
