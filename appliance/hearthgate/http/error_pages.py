"""The pages that the proxy itself serves."""

from collections.abc import Sequence
from html import escape
from http import HTTPStatus
from importlib.resources import files
from string import Template
from urllib.parse import urlencode

from hearthgate.http.messages import DocumentRefusal, Headers, Refusal, RequestFailure, Response
from hearthgate.policy.domains import BOX_DOMAIN
from hearthgate.policy.openings import Named

# A longer address would not fit in the form's own.
MAX_WAY_BACK_LENGTH = 2000
MAX_LISTED_OPEN = 30

_PAGE = Template(files(__package__).joinpath("page.html").read_text())


def failure_page(failure: RequestFailure) -> Response:
    """Return a page that explains the failure. A refusal's page also links to the access request form."""
    headers = Headers(
        {
            "Content-Type": "text/html; charset=utf-8",
            "Cache-Control": "no-store",
            # A video player stops if it can read the refusal. Otherwise it blames the network and retries.
            "Access-Control-Allow-Origin": "*",
            "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'",
        }
    )
    status = failure.status
    more = ""
    if isinstance(failure, Refusal):
        more = _link_to_ask(_ask_address("/ask", failure.url, site=failure.host))
        more += _list_of_open(failure.still_open)
    elif isinstance(failure, DocumentRefusal):
        address = _ask_address("/ask/document", failure.url, id=failure.document_id)
        more = _link_to_ask(address)
        if failure.is_saved:
            # A download link that is redirected to another origin is opened as a page.
            status = HTTPStatus.SEE_OTHER.value
            headers["Location"] = address
    page = _PAGE.substitute(title=escape(failure.title), detail=escape(failure.detail), more=more)
    return Response(status, headers, page.encode(errors="replace"))


def _ask_address(path: str, way_back: str, **query: str) -> str:
    if 0 < len(way_back) <= MAX_WAY_BACK_LENGTH:
        query["back"] = way_back
    return f"http://{BOX_DOMAIN}{path}?{urlencode(query, errors='replace')}"


def _link_to_ask(address: str) -> str:
    """The admin site refuses to be framed, so the link leaves any frame that the page is in."""
    return f'<p><a href="{escape(address)}" target="_top">Ask a parent</a></p>'


def _list_of_open(still_open: Sequence[Named]) -> str:
    if not still_open:
        return ""
    items = [_link_to(named) for named in still_open[:MAX_LISTED_OPEN]]
    if unlisted := still_open[MAX_LISTED_OPEN:]:
        items.append(f"and {len(unlisted):,} more")
    return f"<p>You can use:</p><ul><li>{'<li>'.join(items)}</ul>"


def _link_to(named: Named) -> str:
    """Calls are made in an app, so a calling service has no link."""
    title = escape(named.title)
    return title if named.is_for_calls else f'<a href="https://{escape(named.host)}/">{title}</a>'
