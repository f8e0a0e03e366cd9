"""The Sites page: each site's score and evidence, beside any rules for it."""

import time
from itertools import groupby
from operator import itemgetter

from hearthgate.operations.sites import describe_sites, forget_site
from hearthgate.store.household.rules import current_rules
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post

SITES_A_PAGE = 100


@get("/sites")
def sites(context: RequestContext) -> Page:
    text = context.text("q").strip().lower()
    # The rules come sorted by domain, as `groupby` needs.
    rules = groupby(current_rules(context.db, time.time()), itemgetter("domain"))
    return Page(
        "sites.html",
        {
            "sites": describe_sites(context.state_dir, context.policy, SITES_A_PAGE, text),
            "rules": {domain: list(group) for domain, group in rules},
            "text": text,
        },
    )


@post("/sites/forget")
def forget(context: RequestContext) -> Redirect:
    site = forget_site(context.db, context.text("site"))
    return Redirect(f"{site} starts afresh.")
