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
READ = """async ([reader, url, length]) => {
    const canvas = new OffscreenCanvas(612, 792).getContext("2d");
    try {
        if (reader == "pdf" || reader == "ranges") {
            const pdfjs = await import("/pdf.mjs");
            pdfjs.GlobalWorkerOptions.workerSrc = "/pdf.worker.mjs";
            const file = await new Promise((done, fail) => {
                // By itself, pdf.js turns to ranges only if the whole file is slow to come.
                const range = new pdfjs.PDFDataRangeTransport(length, null);
                range.requestDataRange = async (first, end) => {
                    const headers = {Range: `bytes=${first}-${end - 1}`};
                    const reply = await fetch(url, {headers, cache: "no-store"});
                    if (reply.status != 206) return fail();
                    range.onDataRange(first, new Uint8Array(await reply.arrayBuffer()));
                };
                pdfjs.getDocument(reader == "pdf" ? {url} : {range}).promise.then(done, fail);
            });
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


def long_pdf(last_pictures):
    return pdf([None] * 199 + last_pictures)


def test_readers_show_no_card_and_a_child_gets_a_yes(page, own_box, origin):  # noqa: F811
    for path, source in SCRIPTS.items():
        origin.serve(npm_file(*source).encode(), "text/javascript", path=path)
    page.goto(origin.serve(READERS, "text/html"))
    for reader, make in (("pdf", pdf), ("ranges", long_pdf), ("epub", epub), ("cbz", cbz)):
        harmless, card = (make([picture]) for picture in (PHOTO, CARD))
        assert page.evaluate(READ, [reader, origin.ranged(harmless), len(harmless)]) > 1000
        assert page.evaluate(READ, [reader, origin.ranged(card), len(card)]) == 0

    comic = cbz([fresh(CARD)])
    url = origin.serve(comic, path="/A-long-name-for-a-comic-about-the-history-of-art.cbz")
    links = origin.serve(
        f'<iframe src="{url}"></iframe><a download href="{url}">Save</a>'.encode(), "text/html"
    )
    page.goto(links)
    expect(page.frame_locator("iframe").get_by_role("link", name="Ask a parent")).to_be_in_viewport(ratio=1)
    for reach_form in (
        lambda: page.frame_locator("iframe").get_by_role("link", name="Ask a parent").click(),
        lambda: page.get_by_role("link", name="Save").click(),
        lambda: (page.goto(url), page.get_by_role("link", name="Ask a parent").click()),
    ):
        page.goto(links)
        reach_form()
        expect(page.locator("main")).to_contain_text("history-of-art.cbz from localhost was blocked")
    check_layout(page)
    tap(page, "Ask a parent")
    expect(page.locator("main")).to_contain_text("The answer will show here")

    own_box.run("device", "set", "127.0.0.1", "--name", "Tablet")
    sign_in(page, own_box)
    page.goto(SITE)
    expect(page.locator(".request")).to_contain_text("asks for the document")
    expect(page.locator(".request")).to_contain_text("Looked explicit")
    check_layout(page)
    page.get_by_role("link", name="Look in Review").click()
    page.locator(".panel", has_text="history-of-art").get_by_role("button", name="This was fine").click()
    check_layout(page)
    tap(page, "Let it through")
    expect(page.get_by_role("status")).to_contain_text("opens unchecked")
    check_layout(page)
    expect(page.locator("#fine")).to_contain_text("history-of-art.cbz")
    assert own_box.json("request", "list") == []
    page.goto(origin.serve(READERS, "text/html"))
    assert page.evaluate(READ, ["cbz", url]) > 1000
