"""Documents in real Chromium: pdf.js, epub.js and a comic reader, and the way from a refusal to a yes."""

from playwright.sync_api import expect

from tests.e2e.test_admin import SITE, page, sign_in, tap  # noqa: F401
from tests.e2e.test_review import check_layout
from tests.support.browser import needs_chromium
from tests.support.documents import cbz, epub, pdf
from tests.support.npm import npm_file
from tests.support.pictures import CARD, PHOTO, fresh
from tests.support.system import needs

pytestmark = [needs_chromium, needs("npm")]

SCRIPTS = {
    "/pdf.mjs": ("pdfjs-dist@4.10.38", "build/pdf.min.mjs"),
    "/pdf.worker.mjs": ("pdfjs-dist@4.10.38", "build/pdf.worker.min.mjs"),
    "/jszip.js": ("jszip@3.10.1", "dist/jszip.min.js"),
    "/epub.js": ("epubjs@0.3.93", "dist/epub.min.js"),
}
READERS = b'<script src="/jszip.js"></script><script src="/epub.js"></script><div id="book"></div>'
# It returns how many colours the reader has drawn of the last page, or 0 if the reader failed.
READ = """async ([reader, url]) => {
    const canvas = Object.assign(document.createElement("canvas"), {width: 612, height: 792}).getContext("2d");
    try {
        if (reader == "pdf") {
            const pdfjs = await import("/pdf.mjs");
            pdfjs.GlobalWorkerOptions.workerSrc = "/pdf.worker.mjs";
            const file = await pdfjs.getDocument({url, disableStream: true, disableAutoFetch: true}).promise;
            const page = await file.getPage(file.numPages);
            await page.render({canvasContext: canvas, viewport: page.getViewport({scale: 1})}).promise;
        } else if (reader == "epub") {
            const book = ePub();
            await book.open(url, "epub");
            const view = book.renderTo("book", {width: 600, height: 600});
            await view.display();
            const picture = view.getContents()[0].document.querySelector("img");
            await picture.decode();
            canvas.drawImage(picture, 0, 0);
        } else {
            const comic = await JSZip.loadAsync(await (await fetch(url)).arrayBuffer());
            canvas.drawImage(await createImageBitmap(await comic.file("001.png").async("blob")), 0, 0);
        }
    } catch (error) {
        return 0;
    }
    return new Set(new Uint32Array(canvas.getImageData(0, 0, 612, 792).data.buffer)).size;
}"""


def with_ranges(origin, document):
    """Serve a file so that pdf.js turns to ranges."""
    url = origin.ranged(document)
    path = url.removeprefix(origin.base)
    respond = origin.routes[path]

    def offering_ranges(handler):
        head = handler.head
        handler.head = lambda fields, status: head(
            [*dict(fields).items(), ("Accept-Ranges", "bytes")], status
        )
        respond(handler)
        del handler.head

    return origin.script(offering_ranges, path)


def test_readers_show_no_card_and_a_child_gets_a_yes(page, own_box, origin):  # noqa: F811
    for path, source in SCRIPTS.items():
        origin.serve(npm_file(*source).encode(), "text/javascript", path=path)
    page.goto(origin.serve(READERS, "text/html"))
    for reader, make in (("pdf", pdf), ("epub", epub), ("cbz", cbz)):
        before = [fresh(PHOTO) for _ in range(8)] + [None] * 191 if reader == "pdf" else []
        assert page.evaluate(READ, [reader, with_ranges(origin, make([*before, PHOTO]))]) > 1000
        assert page.evaluate(READ, [reader, with_ranges(origin, make([*before, CARD]))]) == 0
    assert any(headers["Range"] for _, headers in origin.seen)

    comic = cbz([fresh(CARD)])
    url = origin.serve(comic, path="/A-long-name-for-a-comic-about-the-history-of-art.cbz")
    links = origin.serve(
        f'<iframe src="{url}"></iframe><a download href="{url}">Save</a>'.encode(), "text/html"
    )
    for reach_form in (
        lambda: page.frame_locator("iframe").get_by_role("link", name="Ask a parent").click(),
        lambda: page.get_by_role("link", name="Save").click(),
        lambda: (page.goto(url), page.get_by_role("link", name="Ask a parent").click()),
    ):
        page.goto(links)
        reach_form()
        expect(page.locator("main")).to_contain_text("history-of-art.cbz from localhost is blocked")
    check_layout(page)
    tap(page, "Ask a parent")
    expect(page.locator("main")).to_contain_text("The answer will show here")

    sign_in(page, own_box)
    page.goto(SITE)
    expect(page.locator(".request")).to_contain_text("asks for the document")
    check_layout(page)
    page.get_by_role("link", name="Look in Review").click()
    page.locator(".panel", has_text="history-of-art").get_by_role("button", name="This was fine").click()
    check_layout(page)
    tap(page, "Let it through")
    expect(page.get_by_role("status")).to_contain_text("opens unchecked")
    check_layout(page)
    assert own_box.json("request", "list") == []
    page.goto(origin.serve(READERS, "text/html"))
    assert page.evaluate(READ, ["cbz", url]) > 1000
