"""The views. Importing a module declares its routes.

For a parent who has signed in:

    home      whether the box is protecting, access requests, notices and the charts
    devices   each device's owner, mode and zone, and review mode
    profiles  the People pages: each person's filtering and exceptions
    schedule  a person's week
    budgets   a person's daily budgets, on their page and in the API
    openings  what stays open, and allow-only mode
    time_limits  pauses and extra time
    activity  the activity log
    reports   a person's day and week
    broken    "What broke?": interception failures, and their mends
    review    blocked pictures, and review mode
    learn     clusters, custom categories and training
    sites     site scores
    rules     a parent's rules for domains
    categories  blocking kinds of site, and the offer of a preset's
    services  blocking and exempting well-known services
    adults    what is blocked for adults and the whole house
    why       for whom a site is blocked, and why
    lists     blocklists, and lists of hosts to exempt
    dns       the last day's lookups and each upstream's health, on a page and in the API
    network   the topology
    away      devices' connections home, and the router's port forward
    addresses the DHCP range and fixed addresses, on the Devices page
    local_names  records, forwards and the devices' names
    alerts    where alerts go, and which are sent
    settings  the household's settings, the password, backups and API tokens
    coral     the Coral's progress or trouble, and uploading a compiled model
    updates   asking for a newer version, on the Settings page
    moving_in importing from Pi-hole or AdGuard Home

For others:

    sign_in   claiming a new box, the welcome page that follows, and signing in and out
    setup     installing the CA certificate on a device, and proving that the filter works
    ask       a child's access request
    ask_document  the same, for one refused document
    time_left a child's own page of the time that they have left
    api       the JSON API
    metrics   the Prometheus metrics

To add a page:

1. Write a function under `@get("/path")` that returns a `Page`. If its module is new, list that below.
   The route needs a signed-in parent unless it names another `Access`.
2. Write its template, which extends `signed_in.html`, and add it to the menu in that file. Make its
   forms with the macros in `parts.html`, which add the CSRF token.
3. For each form, write a function under `@post("/path")` that calls the store and returns a `Redirect`.
   Take its fields from `forms.changes`, and make the change inside `forms.reviewed_change`. Then read the
   result back for the message. Raise `UserError` to refuse the form.
4. Add the path to `PAGES` in tests/e2e/test_admin.py, which checks its layout and accessibility.
5. Add a use of each route to tests/benchmarks/admin_tour.py.
"""

from hearthgate_admin.views import (
    activity,
    addresses,
    adults,
    alerts,
    api,
    ask,
    ask_document,
    away,
    broken,
    budgets,
    categories,
    coral,
    devices,
    dns,
    home,
    learn,
    lists,
    local_names,
    metrics,
    moving_in,
    network,
    openings,
    profiles,
    reports,
    review,
    rules,
    schedule,
    services,
    settings,
    setup,
    sign_in,
    sites,
    time_left,
    time_limits,
    updates,
    why,
)

__all__ = [
    "activity",
    "addresses",
    "adults",
    "alerts",
    "api",
    "ask",
    "ask_document",
    "away",
    "broken",
    "budgets",
    "categories",
    "coral",
    "devices",
    "dns",
    "home",
    "learn",
    "lists",
    "local_names",
    "metrics",
    "moving_in",
    "network",
    "openings",
    "profiles",
    "reports",
    "review",
    "rules",
    "schedule",
    "services",
    "settings",
    "setup",
    "sign_in",
    "sites",
    "time_left",
    "time_limits",
    "updates",
    "why",
]
