"""Asking the policy about one document, and acting on its answer."""

import time
from dataclasses import dataclass
from typing import NoReturn

from hearthgate.control.messages import BlockedPicture
from hearthgate.filtering.context import FilterContext, FilteredRequest
from hearthgate.filtering.documents.purposes import Purpose, is_download_link
from hearthgate.filtering.stream_listings import lasting_target
from hearthgate.http.messages import DocumentRefusal
from hearthgate.policy.decisions import Action, Decision
from hearthgate.policy.document_passes import document_id, is_personal, personal_id
from hearthgate.policy.document_refusals import ALL_BLOCKED, LARGE_ARCHIVE, PASSED_BY_PARENT, judge_unread
from hearthgate.policy.document_scans import DocumentScan, Fault, Unread
from hearthgate.policy.documents import DocumentJudgement, judge_document
from hearthgate.policy.domains import host_of
from hearthgate.policy.people import Documents
from hearthgate.policy.pictures import PictureSource, choose_zone
from hearthgate.scan.scanner import DOCUMENT_TOO_LARGE

# The child reads this, so it gives no grade.
_FOR_PICTURES = "the filter would hide a picture in it"
# A parent's yes would not mend a damaged file.
_IF_DAMAGED = ". Try again, or tell whoever sent it"


@dataclass(frozen=True, slots=True)
class DocumentVerdicts:
    """The verdicts on one document for one request. Each `check` returns, or raises `DocumentRefusal`."""

    context: FilterContext
    filtered: FilteredRequest
    purpose: Purpose
    name: str
    has_address: bool = True
    """False for a data URL, which shares the address of whatever carries it."""

    @property
    def is_exempt(self) -> bool:
        """Whether the document passes without a look."""
        return self.purpose is Purpose.SOFTWARE or self.filtered.device.profile.documents is Documents.ALLOW

    def check_setting(self) -> None:
        device = self.filtered.device
        if device.profile.documents is Documents.BLOCK and self.purpose.can_be_switched_off:
            own_id = personal_id(device, self._id_by_address(self.name))
            if own_id not in self.context.household.policy.passed_documents:
                self._refuse(own_id, ALL_BLOCKED)

    def check_too_large(self, *version: object) -> None:
        """Judge a document that cannot be held. It is known by its address, and by what `version` gives."""
        large_id = self._id_by_address(*version)
        if self.purpose is not Purpose.READING:
            self._record(large_id, LARGE_ARCHIVE)
            self.filtered.findings.may_keep_document = True
        elif not self._is_passed(large_id):
            self._check_unread(large_id, DOCUMENT_TOO_LARGE)

    def check_scan(self, digest: bytes, scan: DocumentScan) -> bool:
        """Judge a scanned document afresh, and return whether every zone would pass it."""
        scanned_id = document_id(digest)
        if self._is_passed(scanned_id):
            return False
        judgement = self._judge(scan)
        if judgement.blocked:
            self._refuse(scanned_id, judgement.decision, judgement)
        if scan.unread:
            self._check_unread(scanned_id, scan.unread)
            return False
        self._record(scanned_id, judgement.decision, judgement)
        return judgement.safe_everywhere

    def _judge(self, scan: DocumentScan) -> DocumentJudgement:
        household = self.context.household
        device = self.filtered.device
        headers = self.filtered.request.headers
        source = PictureSource(
            self.filtered.host, host_of(headers.get("Referer") or headers.get("Origin", ""))
        )
        choice = choose_zone(household.policy, device, household.zone(device), source, time.time())
        calibration = self.context.scanners.scanner.manifest
        return judge_document(scan, source.site, choice, calibration, household.policy.fine_pictures)

    def _check_unread(self, some_id: str, unread: Unread) -> None:
        policy = self.context.household.policy
        decision = judge_unread(policy, self.filtered.device, self.filtered.host, unread, time.time())
        if decision.action is Action.REPLACE:
            self._refuse(some_id, decision, advice=_IF_DAMAGED if unread.fault is Fault.DAMAGED else "")
        self._record(some_id, decision)

    def _is_passed(self, some_id: str) -> bool:
        is_passed = some_id in self.context.household.policy.passed_documents or self._is_new_copy()
        if is_passed:
            self._record(some_id, PASSED_BY_PARENT)
        return is_passed

    def _is_new_copy(self) -> bool:
        """Whether a parent has just said yes to a document that this person was refused at this address."""
        now = time.time()
        address = self._own_address()
        return any(
            passed.covers_new_copies(now) and (address, some_id) in self.context.known_documents.refused
            for some_id, passed in self.context.household.policy.passed_documents.items()
        )

    def _own_address(self) -> str:
        return personal_id(self.filtered.device, self.filtered.url) if self.has_address else ""

    def _id_by_address(self, *more: object) -> str:
        return document_id(self.filtered.host, lasting_target(self.filtered.request.target), *more)

    def _record(self, some_id: str, decision: Decision, judgement: DocumentJudgement | None = None) -> None:
        device = self.filtered.device
        if self.context.known_documents.is_news(device.id, some_id, decision):
            self.context.recorder.record_document(device, self.filtered.host, some_id, decision, judgement)

    def _refuse(
        self, some_id: str, decision: Decision, judgement: DocumentJudgement | None = None, advice: str = ""
    ) -> NoReturn:
        filtered = self.filtered
        worst = judgement.worst if judgement else None
        reason = _FOR_PICTURES if worst else decision.reason + advice
        self._record(some_id, decision, judgement)
        item = BlockedPicture(
            some_id,
            time.time(),
            filtered.device.id,
            filtered.host,
            worst.scan.score if worst else 0.0,
            worst.scan.grade if worst else "",
            is_document=True,
            name=self.name,
            reason=reason,
        )
        address = self._own_address()
        if address and not is_personal(some_id):
            self.context.known_documents.refused[address, some_id] = True
        self.context.recorder.recent.note_refused_document(item, worst.id if worst else "", address)
        filtered.findings.replaced = True
        filtered.findings.unsafe_somewhere = True
        # A link cannot repeat a POST.
        way_back = filtered.url if filtered.request.method == "GET" else ""
        raise DocumentRefusal(some_id, reason, way_back, is_saved=is_download_link(filtered.request.headers))
