"""The activity log, and what broke."""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice

from hearthgate.maintenance.health import unmended_breakage
from hearthgate.store.activity import queries as history
from hearthgate.store.database import open_activity
from hearthgate.store.household.devices import device_names
from hearthgate_admin.routes import Download, Page, Visit, get

LINES_A_PAGE = 100


def _search(visit: Visit) -> history.Search:
    return history.Search(visit.text("q"), visit.number("device"), "blocked" in visit.fields)


@get("/activity")
def activity(visit: Visit) -> Page:
    search = _search(visit)
    with closing(open_activity(visit.state_dir)) as db:
        found = history.search_activity(db, search, LINES_A_PAGE, visit.number("before"))
    return Page("activity.html", {"search": search, "found": found})


@get("/activity.csv")
def export(visit: Visit) -> Download:
    search, names, zone = _search(visit), device_names(visit.db), visit.policy.time_zone

    def pieces() -> Iterator[bytes]:
        yield history.as_csv([]).encode("utf-8-sig")  # Excel needs the mark to take it for UTF-8
        with closing(open_activity(visit.state_dir)) as db:
            rows = (history.readable(row, names, zone) for row in history.all_activity(db, search))
            while text := history.as_csv(islice(rows, 2000), header=False):
                yield text.encode()

    return Download("hearthgate-activity.csv", "text/csv; charset=utf-8", pieces())


@get("/broken")
def broken(visit: Visit) -> Page:
    return Page("broken.html", {"rows": unmended_breakage(visit.state_dir, visit.policy)[:LINES_A_PAGE]})
