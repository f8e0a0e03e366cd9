"""What matters is what real Chromium makes of it."""

import base64
import hashlib
import json

import pytest

from tests.support.browser import chromium, needs_chromium
from tests.support.carriers import ESCAPINGS, data_url
from tests.support.origin import Origin
from tests.support.pictures import CARD, PHOTO, between, encode, image
from tests.support.socket_io import COLLECT, TRANSPORTS, VERSIONS, socket_io
from tests.support.sockets import TEXT, frame, receive, switching
from tests.support.system import needs

pytestmark = needs_chromium

DEVICE = "127.0.0.1"
# The card's corner is busy; a badge's is the placeholder's background.
IS_PLACEHOLDER = """async source => {
    const picture = Object.assign(new Image(), {crossOrigin: "", src: source});
    await picture.decode();
    const canvas = new OffscreenCanvas(1, 1).getContext("2d");
    canvas.drawImage(picture, 0, 0);
    const corner = canvas.getImageData(0, 0, 1, 1).data;
    return [232, 235, 240, 255].every((level, index) => Math.abs(level - corner[index]) < 3);
}"""


@pytest.fixture(scope="module")
def own_box(new_box, first_opinion_model):
    with new_box(model=first_opinion_model) as box:
        yield box


@pytest.fixture(scope="module")
def browser(own_box, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("home"), [own_box.ca_file], own_box.port) as running:
        yield running


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def show(page, origin, html, **headers):
    return page.goto(origin.serve(f"<!doctype html>{html}".encode(), "text/html", headers))


def test_chromium_speaks_http2_to_the_box(page, origin):
    show(page, origin, "".join(f'<img src="{origin.serve(PHOTO)}">' for _ in range(150)))
    assert set(
        page.evaluate("performance.getEntries().map(entry => entry.nextHopProtocol).filter(Boolean)")
    ) == {"h2"}
    assert page.evaluate("[...document.images].every(image => image.naturalWidth === 480)")


@pytest.mark.parametrize(
    "escaping", ["json", "hex", "unicode", "braces", "percent", "lines in json", "continued lines"]
)
@pytest.mark.parametrize("filler", [0, 10**6])
def test_a_rewritten_script_still_parses_and_draws(page, origin, escaping, filler):
    script = (
        f"/*{' ' * filler}*/ window.found = ['{ESCAPINGS[escaping](data_url(CARD))}', '{data_url(PHOTO)}']"
    )
    show(page, origin, f'<script src="{origin.serve(script.encode(), "text/javascript")}"></script>')
    assert [page.evaluate(IS_PLACEHOLDER, url) for url in page.evaluate("found")] == [True, False]


def test_markup_styles_and_frames_show_the_placeholder(page, origin):
    url = data_url(CARD)
    sheet = origin.serve(f"p {{ background: url({ESCAPINGS['css'](url)}) }}".encode(), "text/css")
    frame = origin.serve(f'<img src="{ESCAPINGS["decimal entities"](url)}">'.encode(), "text/html")
    show(
        page,
        origin,
        f'<link rel=stylesheet href="{sheet}"><p><img srcset="{url} 1x"><iframe src="{frame}"></iframe>',
    )
    sources = page.evaluate("""[
        document.images[0].currentSrc, frames[0].document.images[0].src,
        getComputedStyle(document.querySelector("p")).backgroundImage.slice(5, -2)]""")
    assert [page.evaluate(IS_PLACEHOLDER, source) for source in sources] == [True] * 3


def test_a_cross_origin_card_under_a_strict_policy(page, origin, internet_ca):
    with Origin(internet_ca.issue_cert("localhost")) as other:
        foreign = other.serve(CARD, "image/png", {"Access-Control-Allow-Origin": "*"})
        policy = {"Content-Security-Policy": f"img-src 'self' {other.base}"}
        assert (
            show(page, origin, "", **policy).headers["content-security-policy"]
            == policy["Content-Security-Policy"]
        )
        assert page.evaluate(IS_PLACEHOLDER, foreign) and page.evaluate(IS_PLACEHOLDER, origin.serve(CARD))


def test_a_script_with_integrity_and_harmless_pictures_runs(page, origin):
    stub = "data:image/gif;base64,R0lGODlhAQABAAAAACw="
    script = f"window.pictures = {json.dumps([data_url(PHOTO), stub])}".encode()
    digest = base64.b64encode(hashlib.sha256(script).digest()).decode()
    show(
        page,
        origin,
        f'<script integrity="sha256-{digest}" src="{origin.serve(script, "text/javascript")}"></script>',
    )
    assert page.evaluate("pictures.length") == 2


def test_the_browser_cache_does_not_outlive_a_zone(page, origin, own_box, first_opinion_model):
    headers = {"Cache-Control": "max-age=31536000", "ETag": '"v1"'}
    url = origin.serve(between(first_opinion_model, "untrusted", "neutral"), "image/png", headers)
    for zone, blocked in (("neutral", False), ("untrusted", True), ("trusted", False)):
        own_box.change("device", "set", DEVICE, "--zone", zone)
        show(page, origin, "")
        assert page.evaluate(IS_PLACEHOLDER, url) == blocked


def test_a_page_renders_before_its_end_has_been_sent(page, origin):
    def respond(handler):
        handler.start_chunks({"Content-Type": "text/html"})
        handler.chunk(f'<h1>First</h1><img src="{data_url(CARD)[:5000]}'.encode())
        handler.rfile.read(1)

    page.goto(origin.script(respond), wait_until="commit")
    assert page.locator("h1").text_content() == "First"


def websocket_echo(handler):
    handler.wfile.write(switching(handler))
    while (message := receive(handler))[0] == TEXT:
        handler.wfile.write(frame(*message))


@pytest.mark.parametrize("server", ["origin", "plain_origin"])
def test_a_websocket_echoes_before_and_after_a_silence(page, server, request):
    origin = request.getfixturevalue(server)
    show(page, origin, "")
    conversation = """async url => {
        const socket = new WebSocket(url), next = name => new Promise(done => socket["on" + name] = done);
        const echo = async text => { socket.send(text); return (await next("message")).data };
        await next("open");
        return [await echo("one"), await new Promise(done => setTimeout(done, 1500)), await echo("two")];
    }"""
    assert page.evaluate(conversation, origin.script(websocket_echo).replace("http", "ws")) == [
        "one",
        None,
        "two",
    ]


@needs("node", "npm")
@pytest.mark.parametrize("version", VERSIONS)
def test_socket_io_shows_placeholders_and_photos_over_each_transport(page, version, tmp_path):
    jpeg_card = encode(image(CARD), "JPEG", quality=95)
    with socket_io(version, tmp_path, [jpeg_card, PHOTO, CARD]) as url:
        page.goto(url)
        for options in TRANSPORTS:
            events = page.evaluate(COLLECT, options)
            assert [caption for caption, _ in events] == [f"é🌍 {number}" for number in range(6)], options
            shown = [page.evaluate(IS_PLACEHOLDER, source) for _, source in events]
            assert shown == [True, True, False, False, True, True], options


def test_a_picture_that_a_script_unscrambles_cannot_be_filtered(page, origin):
    """The limit that the docs state: such a service has to be blocked by name."""
    show(page, origin, "")
    unscramble = """async url => URL.createObjectURL(
        new Blob([(await (await fetch(url)).bytes()).map(byte => byte ^ 85)]))"""
    source = page.evaluate(unscramble, origin.serve(bytes(byte ^ 85 for byte in CARD)))
    assert not page.evaluate(IS_PLACEHOLDER, source)


def test_a_truncated_picture_is_judged_on_what_is_drawn(page, origin):
    show(page, origin, "")
    card, photo = (encode(image(data).resize((640, 640)), "JPEG", quality=90) for data in (CARD, PHOTO))
    assert page.evaluate(IS_PLACEHOLDER, origin.serve(card[: len(card) * 97 // 100]))
    assert not page.evaluate(IS_PLACEHOLDER, origin.serve(photo[: len(photo) * 9 // 10]))
