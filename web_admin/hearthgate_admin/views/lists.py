"""The Lists page: subscribed blocklists, and lists of hosts to exempt from interception."""

from hearthgate.errors import UserError
from hearthgate.store.household import lists
from hearthgate_admin.routes import Page, Redirect, RequestContext, get, post


@get("/lists")
def show_lists(context: RequestContext) -> Page:
    return Page("lists.html", {"lists": lists.all_subscriptions(context.db)})


@post("/lists")
def subscribe(context: RequestContext) -> Redirect:
    source = context.text("source").strip()
    # Only the command line may subscribe to a file, so that the site cannot be used to read the box's files.
    if not lists.is_remote(source):
        raise UserError("A list's address starts with https://.")
    kind = lists.ListKind(context.one_of("kind", *lists.ListKind))
    lists.subscribe(context.db, source, kind, context.text("title").strip() or None)
    return Redirect("Added. The box is fetching it.")


@post("/lists/update")
def update_lists(context: RequestContext) -> Redirect:
    lists.request_refresh(context.db)
    return Redirect("The box is fetching the lists.")


@post("/lists/{id}/remove")
def unsubscribe(context: RequestContext) -> Redirect:
    lists.unsubscribe(context.db, context.path["id"])
    return Redirect("The list is removed.")
