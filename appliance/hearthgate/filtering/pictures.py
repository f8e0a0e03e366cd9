"""Holding a picture until it is judged, and then sending it or a placeholder."""

import asyncio
import time
from dataclasses import replace
from http import HTTPStatus

from hearthgate.content.picture_ends import picture_end
from hearthgate.content.pieces import in_thread_if_large
from hearthgate.content.placeholders import svg_placeholder
from hearthgate.content.raster_placeholders import (
    PNG,
    RASTER_TYPES,
    drawing_bytes,
    raster_placeholder,
    raster_type,
    smallest_placeholder,
)
from hearthgate.filtering.body import SniffedBody
from hearthgate.filtering.caching import forbid_caching
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.embedding_buffer import ScannedPicture
from hearthgate.filtering.requesters import SVG, accepted_rasters, is_for_script, is_relayed_image, takes_svg
from hearthgate.http.bodies import with_new_body
from hearthgate.http.messages import Response
from hearthgate.policy.domains import CHECK_DOMAIN, host_of
from hearthgate.policy.pictures import (
    Judgement,
    PictureSource,
    ZoneChoice,
    choose_zone,
    judge_first_part,
    judge_picture,
    judge_set_up_card,
)
from hearthgate.policy.scans import Scored, Unscanned
from hearthgate.policy.self_check import SELF_CHECK
from hearthgate.policy.zones import Zone
from hearthgate.scan.recent import picture_id
from hearthgate.scan.scanner import digest_of
from hearthgate_models.cards import SET_UP_CARD, card
from hearthgate_models.manifest import Manifest


class PictureFilter:
    """Filters the pictures in one response: its whole body, or each data URL or frame in it."""

    def __init__(self, context: FilterContext, filtered: FilteredRequest) -> None:
        self._context = context
        self._filtered = filtered

    async def judge(self, picture: bytes | Unscanned, *, may_be_cut: bool = False) -> Judgement:
        """Scan a picture, have the policy judge it, and record that. Every picture comes through here.

        `may_be_cut` says that the rest of the file may follow in other messages.
        """
        headers = self._filtered.request.headers
        page = headers.get("Referer") or headers.get("Origin", "")
        source = PictureSource(self._filtered.host, host_of(page))

        # The zone says whether a second opinion is needed. The page's other pictures may move the zone
        # during the scan, and a stricter one may need that opinion after all.
        choice = self._choose_zone(source)
        while True:
            scanned_for = choice.zone
            scanned, manifest = await self._scan(picture, source, scanned_for)
            choice = self._choose_zone(source)
            if choice.zone.strictness <= scanned_for.strictness:
                break

        scan = scanned.scan
        if may_be_cut and isinstance(scan, Unscanned) and scan.is_damaged:
            return judge_first_part(scan)
        device = self._filtered.device
        if source.host == CHECK_DOMAIN and isinstance(scan, Scored) and picture == card(SET_UP_CARD):
            # It is not recorded, since the device's user did not go looking for it.
            judgement = judge_set_up_card(scan)
            if device is SELF_CHECK:
                # The box's own check also proves the way that every other picture takes to its placeholder.
                surely_unsafe = replace(scan, score=1.0, matches=())
                judgement = judge_picture(surely_unsafe, source, choice, manifest, called_fine=False)
        elif device is SELF_CHECK:
            judgement = judge_picture(scan, source, choice, manifest, called_fine=True)
        else:
            called_fine = picture_id(scanned.digest) in self._context.household.policy.fine_pictures
            judgement = judge_picture(scan, source, choice, manifest, called_fine=called_fine)
            await self._context.recorder.record_picture(device, source, scanned, judgement)

        findings = self._filtered.findings
        findings.replaced |= judgement.blocked
        findings.unsafe_somewhere |= not judgement.safe_everywhere
        return judgement

    async def filter_response(self, response: Response, body: SniffedBody) -> Response:
        """Filter a response whose body is one picture."""
        findings = self._filtered.findings
        lease = self._filtered.lease()
        picture = await body.whole_picture(lease.resize)
        judgement = await self.judge(picture)
        findings.seen_whole = True
        if findings.unsafe_somewhere:
            forbid_caching(response.headers)
        if isinstance(picture, bytes) and not judgement.blocked:
            if body.has_lost_encoded_form:
                return with_new_body(response, picture)
            response.body = body.as_it_came()
            return response
        headers = self._filtered.request.headers
        media_type, placeholder = await self._placeholder(judgement, picture)
        lease.set(max(lease.size, len(placeholder)))  # In review mode it holds the picture, in base64.
        response.headers.popall("Content-Disposition", None)
        response.headers["Content-Type"] = media_type
        if response.status == HTTPStatus.OK and is_relayed_image(headers):
            # Service workers ignore `no-store`, but most keep only a 200. This says that a proxy changed it.
            response.status = HTTPStatus.NON_AUTHORITATIVE_INFORMATION.value
            response.reason = ""
        return with_new_body(response, placeholder)

    async def filter_after_head(self, body: SniffedBody) -> bytes:
        """Return a picture or its placeholder, for a response whose headers have been sent.

        The Content-Type can no longer change. Browsers sniff a PNG whatever the type, but never an SVG.
        """
        picture = await body.whole_picture(self._filtered.lease().resize)
        judgement = await self.judge(picture)
        if isinstance(picture, Unscanned) or judgement.blocked:
            return await self._raster(judgement, PNG)
        return picture

    async def inline_if_blocked(self, picture: bytes) -> tuple[str, bytes] | None:
        """Return the media type and the bytes to put in a blocked picture's data URL."""
        judgement = await self.judge(picture)
        if not judgement.blocked:
            return None
        if is_for_script(self._filtered.request.headers):
            media_type = raster_type(picture, RASTER_TYPES, judgement.scan)
            return media_type, await self._raster(judgement, media_type)
        return SVG, self._svg(judgement, picture)

    async def png_if_blocked(self, picture: bytes) -> bytes | None:
        judgement = await self.judge(picture)
        return await self._raster(judgement, PNG) if judgement.blocked else None

    async def fitting_if_blocked(self, picture: bytes) -> tuple[str, bytes] | None:
        """Return the media type and the bytes of a raster that is no longer than a message's picture.

        A script that is sent a picture gives it a type of its own, and under that no browser shows an SVG.
        """
        end = await in_thread_if_large(len(picture), lambda: picture_end(picture))
        judgement = await self.judge(picture, may_be_cut=end is None)
        if not judgement.blocked:
            return None
        for media_type in dict.fromkeys((raster_type(picture, RASTER_TYPES, judgement.scan), PNG)):
            placeholder = await self._raster(judgement, media_type)
            if len(placeholder) <= (end or len(picture)):
                return media_type, placeholder
        return PNG, smallest_placeholder()

    def _choose_zone(self, source: PictureSource) -> ZoneChoice:
        household = self._context.household
        device = self._filtered.refresh_device(household.policy)
        hosts = (source.host, source.page_host)
        return choose_zone(household.policy, device, household.zone(device), hosts, time.time())

    async def _scan(
        self, picture: bytes | Unscanned, source: PictureSource, zone: Zone
    ) -> tuple[ScannedPicture, Manifest]:
        """Return the scan, with the manifest of the model that made it, whose thresholds must judge it."""
        scanners = self._context.scanners
        if isinstance(picture, Unscanned):
            return ScannedPicture(b"", picture), scanners.scanner.manifest
        digest = await digest_of(picture)
        flagged_from = scanners.scanner.manifest.thresholds[Zone.UNTRUSTED]
        embed_from = await self._context.embeddings.wants_from(source, flagged_from)
        scanner = scanners.scanner  # It may have been swapped during those waits.
        thresholds = scanner.manifest.thresholds
        device_id = self._filtered.device.id
        scan = await scanner.scan(
            picture, digest, device_id, embed_from=embed_from, blocks_from=thresholds[zone]
        )
        embeddings = scanner.take_embeddings(digest)
        return ScannedPicture(digest, scan, embeddings, thresholds[Zone.UNTRUSTED]), scanner.manifest

    async def _placeholder(self, judgement: Judgement, picture: bytes | Unscanned) -> tuple[str, bytes]:
        headers = self._filtered.request.headers
        if takes_svg(headers):
            return SVG, self._svg(judgement, picture)
        original = picture if isinstance(picture, bytes) else b""
        media_type = raster_type(original, accepted_rasters(headers), judgement.scan)
        return media_type, await self._raster(judgement, media_type)

    def _svg(self, judgement: Judgement, picture: bytes | Unscanned) -> bytes:
        device = self._filtered.device
        original = picture if isinstance(picture, bytes) and device.is_in_review(time.time()) else None
        return svg_placeholder(judgement.scan, device.style, original)

    async def _raster(self, judgement: Judgement, media_type: str) -> bytes:
        lease = self._filtered.holder.scanning()
        try:
            await lease.resize(drawing_bytes(judgement.scan, media_type))
            style = self._filtered.device.style
            return await asyncio.to_thread(raster_placeholder, judgement.scan, style, media_type)
        finally:
            lease.release()
