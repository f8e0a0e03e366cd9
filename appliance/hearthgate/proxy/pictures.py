"""Judging one picture for one device: scan it, decide, move the zone and record it."""

import logging
import time
from dataclasses import dataclass

from hearthgate.policy.decisions import Action, judge, zone_rule
from hearthgate.policy.household import Device
from hearthgate.policy.names import host_of
from hearthgate.policy.scans import Scan, Scored, Unscanned
from hearthgate.policy.zones import Zone
from hearthgate.proxy.budget import Budget
from hearthgate.scan.current import CurrentScanner
from hearthgate.scan.scanner import digest_of
from hearthgate.store.activity import ActivityLog, Kind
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
    budget: Budget

    @staticmethod
    def in_review(device: Device) -> bool:
        return time.time() < device.review_until

    async def check(self, device: Device, host: str, page: str, picture: bytes | Unscanned) -> Judgement:
        """`page` is the address of the page that asked for it, if that is known."""
        scanner = self.scanners.scanner
        if isinstance(picture, Unscanned):
            scan: Scan = picture
        else:
            digest = await digest_of(picture)
            scan = await scanner.scan(picture, digest, device.id)
        thresholds = scanner.manifest.thresholds
        policy = self.household.policy
        rule = zone_rule(policy, device, (host, host_of(page)), time.time()) if policy.rules else None
        decision = judge(scan, (rule and rule.zone) or self.household.zone(device), thresholds)
        if rule:
            decision = decision._replace(rule=str(rule))
        blocked = decision.action is Action.REPLACE
        score = None
        if isinstance(scan, Scored):
            score = round(scan.score, 2)
            if not rule:
                fingerprint = int.from_bytes(digest[:4])
                self.household.count_picture(device, fingerprint, blocked, scanner.manifest.precisions)
        elif isinstance(scan, Unscanned):
            log.warning("A picture from %s was replaced unscanned: %s", host, scan.why)
        self.activity.record(device.id, Kind.PICTURE, host, decision, score)
        return Judgement(scan, blocked, judge(scan, Zone.UNTRUSTED, thresholds).action is Action.PASS)
