"""Acting on a judgement. `policy` has decided all that follows from a picture; this makes it so."""

import logging
import zlib
from dataclasses import dataclass

from hearthgate.filtering.embedding_buffer import EmbeddingBuffer, ScannedPicture
from hearthgate.filtering.site_evidence import SiteEvidence
from hearthgate.policy.decisions import Action, Decision
from hearthgate.policy.documents import DocumentJudgement
from hearthgate.policy.interception_failures import InterceptionFailure
from hearthgate.policy.people import Device
from hearthgate.policy.pictures import Judgement, PictureSource
from hearthgate.policy.scans import Sample, Scored, Unscanned
from hearthgate.policy.spared_sites import is_helpline
from hearthgate.policy.video import VideoJudgement
from hearthgate.policy.zones import CountedPicture
from hearthgate.scan.recent import RecentPictures
from hearthgate.store.activity.writer import ActivityKind, ActivityLog
from hearthgate.store.live import LiveHousehold

# Zones and site scores know a picture by this much of its hash.
FINGERPRINT_BYTES = 4
# The log merges lines that are alike, so scores are rounded to this many digits.
LOGGED_DIGITS = 2

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Recorder:
    """Passes judgements on to the activity log, the Review page, the zones, the site scores and learning."""

    household: LiveHousehold
    activity: ActivityLog
    recent: RecentPictures
    sites: SiteEvidence
    embeddings: EmbeddingBuffer

    async def record_picture(
        self, device: Device, source: PictureSource, picture: ScannedPicture, judgement: Judgement
    ) -> None:
        scan = judgement.scan
        score = round(scan.score, LOGGED_DIGITS) if isinstance(scan, Scored) else None
        self.activity.record(device.id, ActivityKind.PICTURE, source.host, judgement.decision, score)
        # The Review and Learn pages name a picture's site.
        is_private = is_helpline(source.host) or is_helpline(source.page_host)
        if isinstance(scan, Unscanned):
            log.warning("A picture was replaced unscanned: %s", scan.why)
        elif isinstance(scan, Scored) and judgement.blocked and not is_private:
            self.recent.note_blocked(picture.digest, scan, device.id, source.host)

        fingerprint = picture.digest[:FINGERPRINT_BYTES]
        if judgement.unsafe_chance is not None:
            counted = CountedPicture(int.from_bytes(fingerprint), judgement.unsafe_chance)
            self.household.count_picture(device, counted)
        if judgement.site_evidence is not None:
            await self.sites.add_picture(source.site, fingerprint.hex(), judgement.site_evidence)
        if judgement.may_be_example and picture.embeddings and not is_private:
            await self.embeddings.offer(picture, source)

    def record_video(self, device: Device, host: str, session_key: int, judgement: VideoJudgement) -> None:
        """A video counts as one picture, so a stop takes the place of the pass that it began with."""
        decision = judgement.decision
        if judgement.unsafe_chance is not None:
            counted = CountedPicture(session_key % 256**FINGERPRINT_BYTES, judgement.unsafe_chance)
            self.household.count_picture(device, counted, revise=decision.action is Action.REPLACE)
        self.activity.record(
            device.id, ActivityKind.VIDEO, host, decision, round(judgement.score, LOGGED_DIGITS)
        )

    def record_document(
        self,
        device: Device,
        host: str,
        document_id: str,
        decision: Decision,
        judgement: DocumentJudgement | None,
    ) -> None:
        """A document counts as one picture towards the zone, and for nothing in its site's score."""
        if judgement and judgement.unsafe_chance is not None:
            counted = CountedPicture(zlib.crc32(document_id.encode()), judgement.unsafe_chance)
            self.household.count_picture(device, counted, revise=judgement.blocked)
        score = round(judgement.worst.scan.score, LOGGED_DIGITS) if judgement and judgement.worst else None
        self.activity.record(device.id, ActivityKind.DOCUMENT, host, decision, score)

    def offer_video_for_review(self, device: Device, host: str, video_id: str, frame: Sample) -> None:
        if not is_helpline(host):
            self.recent.note_stopped_video(video_id, frame, device.id, host)

    def record_refused_stream(self, device: Device, host: str) -> None:
        self.activity.record_failure(device.id, host, InterceptionFailure.REFUSED_STREAM)

    def record_unscored_video(self, device: Device, host: str, decision: Decision) -> None:
        """Log a video that was stopped or passed without a score. It is evidence of nothing."""
        self.activity.record(device.id, ActivityKind.VIDEO, host, decision)
