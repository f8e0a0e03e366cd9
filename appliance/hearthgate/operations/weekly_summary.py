"""Every child's week in a few sentences, for an alert."""

from collections.abc import Iterator, Sequence

from hearthgate.operations.reports import (
    ASKED_FOR,
    OPENED,
    WEEK_DAYS,
    Report,
    load_reports,
    spent_in_words,
)
from hearthgate.policy.day_totals import (
    OTHER_SITES,
    has_report,
    local_time,
)
from hearthgate.policy.household import Policy
from hearthgate.policy.words import counted, listed
from hearthgate.store.database import Database

_NAMED_IN_SUMMARY = 3


def weekly_reports(db: Database, policy: Policy, now: float) -> list[Report]:
    """Return every filtered person's last seven days, today included.

    This asks the running services to save, so it must not be called on their event loop.
    """
    people = [profile for profile in policy.profiles.values() if has_report(profile)]
    return load_reports(db, policy, people, now, local_time(policy, now).date(), WEEK_DAYS)


def weekly_summary(reports: Sequence[Report], *, name_sites: bool) -> str:
    """Tell the reports in plain text. Without `name_sites` it names no site and no service."""
    if not reports:
        return "Nobody is filtered, so there is nothing to report."
    heading = f"{reports[0].title}. {reports[0].shortfall}".strip()
    paragraphs = ["\n".join(_summary(report, name_sites)) for report in reports if report.totals]
    return "\n\n".join([heading, *paragraphs])


def _summary(report: Report, name_sites: bool) -> Iterator[str]:
    yield report.profile.name
    yield report.time_online
    if name_sites and (top := report.top_sites[:_NAMED_IN_SUMMARY]):
        yield f"Most on {listed(f'{site.title} ({spent_in_words(site.seconds)})' for site in top)}."
    for lead, sites in (
        (OPENED, report.opened),
        (ASKED_FOR, report.asked_for),
    ):
        titles = list(dict.fromkeys(site.title for site in sites if site.name != OTHER_SITES))
        at_least = "at least " if any(site.name == OTHER_SITES for site in sites) else ""
        if titles:
            yield f"{lead}: {listed(titles) if name_sites else at_least + counted(len(titles), 'site')}."
    if report.hidden:
        yield f"{report.hidden} It makes mistakes, so that is no proof of what was looked at."
    if report.moves:
        yield f"The picture filter's strictness changed {counted(len(report.moves), 'time')}."
    yield from report.own_gaps
