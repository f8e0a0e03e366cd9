"""Slower checks, for when something seems wrong."""

import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from hearthgate.ca import CertificateAuthority
from hearthgate.control.messages import Notice, Topic
from hearthgate.errors import UserError
from hearthgate.maintenance.health import check_health
from hearthgate.store.database import check_integrity, open_activity, open_settings
from hearthgate.store.household.credentials import is_claimed
from hearthgate.store.household.snapshot import load_policy
from hearthgate_models.cards import card
from hearthgate_models.classifier import Assessment, Classifier
from hearthgate_models.errors import ModelError
from hearthgate_models.library import current_model

CA_WARNING = timedelta(days=90)


def examine(state_dir: Path) -> Iterator[Notice]:
    for check, topic, fix in (
        (_settings, Topic.SETTINGS, "Stop the filter, move settings.db away, and run `hearthgate restore`."),
        (_activity, Topic.ACTIVITY, "Run `hearthgate clear-history`, which starts a new log."),
        (
            _authority,
            Topic.CERTIFICATE,
            "Run `hearthgate ca rotate`, then install the new certificate on each device.",
        ),
        (_model, Topic.MODEL, "Run `hearthgate model build`, or `hearthgate model use default`."),
    ):
        try:
            yield from check(state_dir)
        except (UserError, ModelError, sqlite3.Error) as error:
            yield Notice(topic, f"The {topic} check failed: {error}", fix)


def _settings(state_dir: Path) -> Iterator[Notice]:
    with closing(open_settings(state_dir)) as db:
        check_integrity(db)
        if not is_claimed(db):
            yield Notice(
                Topic.SETUP,
                "The admin site has no password yet.",
                "Open it with `hearthgate setup-code`.",
                False,
            )
        yield from check_health(db, load_policy(db)).notices


def _activity(state_dir: Path) -> list[Notice]:
    with closing(open_activity(state_dir)) as db:
        check_integrity(db)
    return []


def _authority(state_dir: Path) -> Iterator[Notice]:
    authority, now = CertificateAuthority(state_dir), datetime.now(UTC)
    if authority.path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield Notice(
            Topic.CERTIFICATE, "Others can read the authority's key.", f"Run `chmod 600 {authority.path}`."
        )
    if now < authority.certificate.not_valid_before_utc:
        yield Notice(
            Topic.CLOCK, f"The clock is behind: it says {now:%Y-%m-%d}.", "Let the box reach a time server."
        )
    if now + CA_WARNING > (end := authority.certificate.not_valid_after_utc):
        raise UserError(f"it ends on {end:%Y-%m-%d}")


def _model(state_dir: Path) -> Iterator[Notice]:
    classifier = Classifier(current_model(state_dir))
    result = classifier.assess(card("explicit"))
    if not (isinstance(result, Assessment) and result.score >= classifier.manifest.thresholds["trusted"]):
        yield Notice(
            Topic.MODEL, "The model lets the test card pass.", "Expected of any model but the default.", False
        )
