"""Templates, and the filters that they use. Everything is escaped unless a template says otherwise."""

import secrets
import time
from datetime import datetime, tzinfo
from functools import partial

import segno
from jinja2 import Environment, PackageLoader, StrictUndefined

from hearthgate.control.messages import Topic
from hearthgate.operations.device_status import Protection
from hearthgate.operations.presets import AGES, preset_in_words
from hearthgate.policy import words
from hearthgate.policy.budget_words import duration_in_words, rounded_down
from hearthgate.policy.day_totals import has_report
from hearthgate.policy.decisions import Action, Cause
from hearthgate.policy.domains import BOX_DOMAIN
from hearthgate.policy.grades import Grade
from hearthgate.policy.interception_failures import Mend
from hearthgate.policy.loosenings import rule_scope, rule_subject
from hearthgate.policy.network import Topology
from hearthgate.policy.people import NEW_DEVICES_PROFILE, Documents, Mode, Style, Video, YouTube
from hearthgate.policy.rules import RuleKind
from hearthgate.policy.schedule import Period
from hearthgate.policy.settings import WhenDown
from hearthgate.policy.site_categories import category_titles
from hearthgate.policy.site_scores import SiteRating
from hearthgate.policy.time_left import usable
from hearthgate.policy.zones import Zone
from hearthgate.store.household.lists import ListKind
from hearthgate.store.household.profiles import Treatment
from hearthgate.store.learning.trainings import CategoryState, is_weak

# Templates test values against the members of these, so that a misspelt one is an error and not a mismatch.
_ENUMS = (
    Action,
    CategoryState,
    Cause,
    Grade,
    ListKind,
    Mode,
    Period,
    Protection,
    RuleKind,
    SiteRating,
    Style,
    Mend,
    Topic,
    Topology,
    Treatment,
    Video,
    Documents,
    WhenDown,
    YouTube,
    Zone,
)
_UNIT_SECONDS = {"day": 86400, "hour": 3600, "minute": 60}


def ago(moment: float | None) -> str:
    """Say how long ago a moment was in its largest whole unit, such as "3 hours ago"."""
    if not moment:
        return "never"
    elapsed = time.time() - moment
    for unit, seconds in _UNIT_SECONDS.items():
        count = int(elapsed // seconds)
        if count > 0:
            return f"{count} {plural(unit, count)} ago"
    return "just now"


def clock(moment: float, time_zone: tzinfo | None) -> str:
    """Return a moment's time of day, with its date unless that is today."""
    then = datetime.fromtimestamp(moment, time_zone)
    if then.date() == datetime.now(time_zone).date():
        return f"{then:%H:%M}"
    return f"{then.day} {then:%b %H:%M}"


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def how_long(ends: float | None, time_zone: tzinfo | None) -> str:
    return words.how_long(ends, time.time(), time_zone)


def qr_code(text: str) -> str:
    """Return an inline SVG. The text is only drawn, so none of it is in the markup."""
    return str(segno.make(text, micro=False).svg_inline(omitsize=True, light="#fff", title="QR code"))


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "AGES": AGES,
    "BOX_DOMAIN": BOX_DOMAIN,
    "NEW_DEVICES_PROFILE": NEW_DEVICES_PROFILE,
    "new_token": partial(secrets.token_hex, 8),
    "preset_in_words": preset_in_words,
    "rule_scope": rule_scope,
    "usable": usable,
    "now": time.time,
}
_templates.globals |= {enum.__name__: enum for enum in _ENUMS}
_templates.tests["weak"] = is_weak
_templates.tests["reported_on"] = has_report
_templates.filters |= {
    "ago": ago,
    "category_titles": category_titles,
    "clock": clock,
    "plural": plural,
    "counted": words.counted,
    "duration": duration_in_words,
    "time_left": rounded_down,
    "how_long": how_long,
    "listed": words.listed,
    "qr_code": qr_code,
    "readable_host": words.readable_host,
    "rule_subject": rule_subject,
    "sentence": words.sentence,
    "thousands": "{:,}".format,
}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)
