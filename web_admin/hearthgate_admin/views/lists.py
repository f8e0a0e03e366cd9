"""The Lists page: subscribed lists of every kind, and the lines of each that were skipped."""

from aiohttp import web

from hearthgate.control.client import dns_status
from hearthgate.errors import UserError
from hearthgate.operations import list_status
from hearthgate.store.household import lists
from hearthgate.store.household.profiles import switch_list_for_house
from hearthgate_admin.forms import Choice, reviewed_change
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post

# With this query, the page loads itself again until every list has been fetched.
_WATCHING = "/lists?watch=yes"


@get("/lists")
def show_lists(context: RequestContext) -> Page:
    dns = dns_status(context.state_dir)
    return Page(
        "lists.html",
        {
            "lists": lists.all_subscriptions(context.db),
            "category_lists": lists.category_lists(context.db),
            "missing_defaults": lists.missing_defaults(context.db),
            "list_status": list_status,
            "is_offline": dns is not None and dns.is_offline,
            "is_watching": "watch" in context.fields,
        },
    )


@get("/lists/skipped")
def show_skipped(context: RequestContext) -> Page:
    by_key = {str(subscription.key): subscription for subscription in lists.lists_in_use(context.db)}
    subscription = by_key.get(context.text("list"))
    if subscription is None:
        raise web.HTTPNotFound(reason="That list has been removed")
    return Page("list_skipped.html", {"list": subscription, "list_status": list_status})


@post("/lists")
def subscribe(context: RequestContext) -> Redirect:
    source = context.text("source").strip()
    # Only the command line may subscribe to a file, so that the site cannot be used to read the box's files.
    if not lists.is_remote(source):
        raise UserError("A list's address starts with https://.")
    kind = lists.ListKind(context.one_of("kind", *lists.ListKind))
    # The doubts are read once the block has run, and depend on the list as it then stands.
    doubts: list[str] = []
    with reviewed_change(context, doubts, [Choice("Add it")]):
        list_id = lists.subscribe(context.db, source, kind, context.text("title").strip() or None)
        if context.text("whole-house") and kind is lists.ListKind.BLOCK:
            switch_list_for_house(context.db, list_id, on=True)
        added = lists.find_subscription(context.db, str(list_id))
        doubts.extend(list_status.reach_of_adding(context.policy, added))
    return Redirect(list_status.list_outcome(context.db, list_id), _WATCHING)


@post("/lists/update")
def update_lists(context: RequestContext) -> Redirect:
    lists.request_refresh(context.db)
    return Redirect("Each list will show how its update went.", _WATCHING)


@post("/lists/{id}/remove")
def unsubscribe(context: RequestContext) -> Redirect:
    by_id = {subscription.id: subscription for subscription in lists.all_subscriptions(context.db)}
    subscription = by_id.get(int(context.path["id"]))
    if subscription is None:
        raise web.HTTPNotFound(reason="That list has been removed already")
    doubts = list_status.reach_of_removing(context.policy, subscription)
    with reviewed_change(context, doubts, [Choice("Remove it")]):
        lists.unsubscribe(context.db, str(subscription.id))
    return Redirect(list_status.removal_outcome(context.db, subscription), "/lists")
