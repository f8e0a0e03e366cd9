"""Responses that do not carry all of what they stand for: ranges and 304s.

Neither can be judged as it is, so the proxy asks the origin for more, and remembers what it learnt.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from cachetools import LRUCache, TTLCache

from hearthgate.content.sniff import SIGNATURE_BYTES, SNIFF_BYTES, Content
from hearthgate.proxy.bodies import collect
from hearthgate.proxy.messages import Destination, Failure, Request, Response, has_no_body
from hearthgate.proxy.screening import Screening

REMEMBERED = 20_000
KIND_SECONDS = 600
# Text up to this size is screened whole, so that no range can cut through a data URL.
MAX_WHOLE_TEXT_BYTES = 8 * 2**20

_CONTENT_RANGE = re.compile(r"bytes (\d{1,18})-(\d{1,18})/(\d{1,18}|\*)")
_ASKS_FOR_LESS = ("Range", "If-Range", "If-None-Match", "If-Modified-Since")


class Memory:
    """Keys are hashes, so no address is kept."""

    def __init__(self) -> None:
        self.harmless: LRUCache[int, bool] = LRUCache(REMEMBERED)
        self.kinds: TTLCache[int, Content] = TTLCache(REMEMBERED, KIND_SECONDS)


@dataclass(slots=True)
class ScreenedFetch:
    destination: Destination
    request: Request
    fetch: Callable[[Request], Awaitable[Response]]
    screening: Screening
    memory: Memory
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
        if whole.status != 200:
            return whole
        body = b"" if self.screening.harmless else await collect(whole.body, MAX_WHOLE_TEXT_BYTES)
        if self.screening.harmless:
            return response
        return (
            await self._screen_whole(await self._ask_again()) if body is None else replace(whole, body=body)
        )

    async def _range(self, response: Response) -> Response:
        if self._key(_validator_of(response)) in self.memory.harmless:
            return response
        span = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        first, last, total = (int(span[1]), int(span[2]), span[3]) if span else (-1, -1, "*")
        body = self.screening.open(response)
        key = self._key((_validator_of(response), total))
        if first == 0 and last >= SIGNATURE_BYTES:
            content = self.memory.kinds[key] = await body.sniff()
        else:
            content = self.memory.kinds[key] = self.memory.kinds.get(key) or await self._look_at_start()
        if content is Content.OTHER:
            response.body = body.as_it_came()
            return response
        small = total.isdigit() and int(total) <= MAX_WHOLE_TEXT_BYTES
        if content is Content.TEXT and span and not small and not body.is_encoded:
            return self.screening.screen_part_of_text(response, body)

        whole = await self._screen_whole(await self._ask_again())
        if whole.status == 200 and span:
            if small and not body.is_encoded:
                if (text := await collect(whole.body, MAX_WHOLE_TEXT_BYTES)) is None:
                    raise Failure(502, "Part of a file cannot be checked", "Its length keeps changing.")
                whole.body = text
            if (
                isinstance(whole.body, bytes)
                and str(len(whole.body)) == total
                and not self.screening.replaced
            ):
                whole.headers["Content-Range"] = response.headers["Content-Range"]
                return Response(206, whole.headers, whole.body[first : last + 1])
        return whole  # a server may always ignore Range (RFC 9110, 14.2)

    async def _look_at_start(self) -> Content:
        start = await self._ask_again(Range=f"bytes=0-{SNIFF_BYTES - 1}")
        if start.status not in (200, 206):
            raise Failure(
                502, "Part of a file cannot be checked", f"Asked for its start, the site said {start.status}."
            )
        return await self.screening.open(start).sniff()

    async def _ask_again(self, **more: str) -> Response:
        headers = self.request.headers.copy()
        for name in _ASKS_FOR_LESS:
            headers.popall(name, None)
        headers.update(more)
        response = await self.fetch(Request("GET", self.request.target, headers))
        if response.status == 206 and not more:
            raise Failure(502, "Part of a file cannot be checked", "The site will not send all of it.")
        return response

    def _key(self, version: object) -> int:
        return hash((self.destination, self.request.headers.get("Host"), self.request.target, version))


def _validator_of(response: Response) -> str | None:
    return response.headers.get("ETag") or response.headers.get("Last-Modified")
