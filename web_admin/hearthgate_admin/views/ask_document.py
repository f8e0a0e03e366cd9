"""The page on which a child asks for one document that was refused, and sees the answer."""

from yarl import URL

from hearthgate.errors import UserError
from hearthgate.operations.request_standing import DocumentStanding, document_standing
from hearthgate.operations.review import refused_documents
from hearthgate.store.household.access_requests import (
    Answer,
    AskedDocument,
    access_requests,
    add_document_request,
)
from hearthgate_admin.routes import Access, Page, Redirect, RequestContext, get, post
from hearthgate_admin.views.ask import blocked_address


@get("/ask/document", Access.PUBLIC)
def document_form(context: RequestContext) -> Page:
    assert context.device
    document = _document(context)
    requests = (
        request
        for request in reversed(access_requests(context.db, context.policy))
        if request.device.id == context.device.id and request.document_id == document.id
    )
    return Page(
        "ask_document.html",
        {
            "document": document,
            "request": next(requests, None),
            "standing": document_standing(context.policy, context.device, document),
            "Standing": DocumentStanding,
            "back": blocked_address(context, document.host),
            "Answer": Answer,
        },
    )


@post("/ask/document", Access.PUBLIC)
def ask_for_document(context: RequestContext) -> Redirect:
    assert context.device
    document = _document(context)
    add_document_request(context.db, context.device, document, context.text("note"))
    page = URL("/ask/document").with_query(id=document.id, back=blocked_address(context, document.host))
    return Redirect(go_to=str(page))


def _document(context: RequestContext) -> AskedDocument:
    """Return what the box itself knows of the document, so that a child cannot describe it to a parent."""
    assert context.device
    wanted = context.text("id")
    for item in refused_documents(context.state_dir, context.device.id):
        if item.id == wanted:
            return AskedDocument(item.id, item.name, item.host, item.reason)
    for request in access_requests(context.db, context.policy):
        if request.device.id == context.device.id and wanted and request.document_id == wanted:
            return AskedDocument(wanted, request.document_name, request.host, request.reason)
    raise UserError("The box no longer remembers that document. Open it again, and then ask.")
