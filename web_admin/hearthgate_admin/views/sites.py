import time
from itertools import groupby
from operator import itemgetter

from hearthgate.store.activity.site_evidence import describe_sites, forget_site
from hearthgate.store.household.rules import current_rules
from hearthgate_admin.routes import Done, Page, Visit, get, post

SITES_A_PAGE = 100


@get("/sites")
def sites(visit: Visit) -> Page:
    text = visit.text("q").strip().lower()
    rules = groupby(current_rules(visit.db, time.time()), itemgetter("domain"))
    return Page(
        "sites.html",
        {
            "sites": describe_sites(visit.state_dir, visit.policy, SITES_A_PAGE, text),
            "rules": {domain: list(group) for domain, group in rules},
            "text": text,
        },
    )


@post("/sites/forget")
def forget(visit: Visit) -> Done:
    return Done(f"{forget_site(visit.db, visit.text('site'))} starts afresh.")
