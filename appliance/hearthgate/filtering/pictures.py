"""Judging one picture for one device: scan it, decide, move the zone and record it."""

import logging
import time
from dataclasses import dataclass

from hearthgate.filtering.embedding_buffer import EmbeddingBuffer
from hearthgate.filtering.memory_budget import MemoryBudget
from hearthgate.filtering.site_evidence import SiteEvidence
from hearthgate.policy.custom_categories import apply_allow_categories, apply_block_categories
from hearthgate.policy.decisions import Action, judge, zone_for
from hearthgate.policy.domains import CHECK_DOMAIN, host_of, site_of
from hearthgate.policy.household import Device
from hearthgate.policy.scans import Scan, Scored, Unscanned
from hearthgate.policy.zones import Zone
from hearthgate.scan.current import CurrentScanner
from hearthgate.scan.protocol import Option
from hearthgate.scan.recent import picture_id
from hearthgate.scan.scanner import Scanner, digest_of
from hearthgate.store.activity.writer import ActivityLog, Kind
from hearthgate.store.learning.embeddings import StoredEmbedding
from hearthgate.store.live import LiveHousehold

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Judgement:
    scan: Scan
    blocked: bool
    safe_everywhere: bool


@dataclass(slots=True)
class PictureGate:
    household: LiveHousehold
    scanners: CurrentScanner
    activity: ActivityLog
    budget: MemoryBudget
    sites: SiteEvidence
    keeper: EmbeddingBuffer

    @staticmethod
    def in_review(device: Device) -> bool:
        return time.time() < device.review_until

    async def check(self, device: Device, host: str, page: str, picture: bytes | Unscanned) -> Judgement:
        """`page` is the address of the page that asked for it, if that is known."""
        page_host, scanner = host_of(page), self.scanners.scanner
        digest, unlearned = await self._scan(scanner, picture, device, page_host)
        policy, thresholds = self.household.policy, scanner.manifest.thresholds
        zone, rule = zone_for(policy, device, self.household.zone(device), (host, page_host), time.time())
        is_fine = picture_id(digest) in policy.fine_pictures
        scan = sexual = unlearned
        if isinstance(unlearned, Scored) and unlearned.matches:
            sexual = apply_allow_categories(unlearned, site_of(page_host or host), thresholds)
            scan = apply_block_categories(sexual)
        decision = judge(scan, zone, thresholds, called_fine=is_fine)
        blocked = decision.action is Action.REPLACE
        is_safe = all(
            judge(each, Zone.UNTRUSTED, thresholds).action is Action.PASS for each in (scan, unlearned)
        )

        score = round(scan.score, 2) if isinstance(scan, Scored) else None
        self.activity.record(
            device.id, Kind.PICTURE, host, decision._replace(rule=rule) if rule else decision, score
        )
        if isinstance(scan, Unscanned):
            log.warning("A picture was replaced unscanned: %s", scan.why)
        elif isinstance(scan, Scored) and blocked:
            self.scanners.recent.note_blocked(digest, scan, device.id, host)

        # The set-up page's test card is evidence of nothing. Nor does a spider say how much sexual matter
        # a device or a site has, so those go by the score before the unwanted categories.
        if host != CHECK_DOMAIN and isinstance(sexual, Scored) and isinstance(unlearned, Scored):
            if not rule:
                is_unsafe = blocked and sexual.score >= thresholds[zone]
                precisions = scanner.manifest.precisions
                self.household.count_picture(device, int.from_bytes(digest[:4]), is_unsafe, precisions)
            if page_host:
                evidence = 0 if is_fine else sexual.score
                await self.sites.add_picture(site_of(page_host), digest[:4].hex(), evidence)
            await self._keep(scanner, digest, unlearned, page_host or host, is_flagged=not is_safe)
        return Judgement(scan, blocked, is_safe)

    async def _scan(
        self, scanner: Scanner, picture: bytes | Unscanned, device: Device, page_host: str
    ) -> tuple[bytes, Scan]:
        if isinstance(picture, Unscanned):
            return b"", picture
        is_kept = page_host and await self._is_worth_keeping(site_of(page_host))
        digest, options = await digest_of(picture), Option.NONE if is_kept else Option.EMBED_ONLY_FLAGGED
        return digest, await scanner.scan(picture, digest, device.id, options)

    async def _is_worth_keeping(self, site: str) -> bool:
        """Whether a picture on this site would be kept even if every zone passed it."""
        return bool(self.keeper.has_room_for_ordinary(site) and await self._text_verdict(site))

    async def _text_verdict(self, site: str) -> str | None:
        return (await self.sites.evidence(site)).text_verdict(time.time())

    async def _keep(self, scanner: Scanner, digest: bytes, scan: Scored, host: str, is_flagged: bool) -> None:
        if embedding := scanner.take_embedding(digest):
            site = site_of(host)
            if is_flagged or await self._is_worth_keeping(site):
                seen = (site, await self._text_verdict(site), scan.score, scan.protected, time.time())
                self.keeper.keep(
                    StoredEmbedding(picture_id(digest), scanner.manifest.embedding_version, *seen, embedding),
                    is_flagged,
                )
