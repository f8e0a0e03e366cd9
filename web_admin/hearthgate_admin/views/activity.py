"""The activity log, and what broke."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from hearthgate.maintenance.health import unresolved_tls_failures
from hearthgate.policy.decisions import Cause
from hearthgate.store.activity import queries
from hearthgate.store.database import open_activity
from hearthgate.store.household.devices import device_names
from hearthgate_admin.routes import Download, Page, RequestContext, get

LINES_A_PAGE = 100


def _search(context: RequestContext) -> queries.Search:
    return queries.Search(context.text("q"), context.number("device"), "blocked" in context.fields)


@get("/activity")
def activity(context: RequestContext) -> Page:
    search = _search(context)
    with closing(open_activity(context.state_dir)) as db:
        found = queries.search_activity(db, search, LINES_A_PAGE, context.number("before"))
    return Page("activity.html", {"search": search, "found": found, "cause_of": Cause.of_label})


@get("/activity.csv")
def export(context: RequestContext) -> Download:
    search, names, zone = _search(context), device_names(context.db), context.policy.time_zone

    def pieces() -> Iterator[bytes]:
        yield queries.as_csv([]).encode("utf-8-sig")  # Excel needs the mark to take it for UTF-8
        with closing(open_activity(context.state_dir)) as db:
            rows = (queries.readable(row, names, zone) for row in queries.all_activity(db, search))
            while text := queries.as_csv(islice(rows, 2000), header=False):
                yield text.encode()

    return Download("hearthgate-activity.csv", "text/csv; charset=utf-8", pieces())


@get("/broken")
def broken(context: RequestContext) -> Page:
    return Page(
        "broken.html", {"rows": unresolved_tls_failures(context.state_dir, context.policy)[:LINES_A_PAGE]}
    )
