"""Video in real Chromium, played directly and through hls.js."""

import subprocess
import tarfile

import pytest

from tests.support.browser import chromium, needs_chromium
from tests.support.clips import clip, story, stream
from tests.support.system import needs

pytestmark = needs_chromium

PLAY = """async ([url, from]) => {
    const video = Object.assign(document.querySelector("video"), {muted: true, defaultPlaybackRate: 16});
    const how = new Promise(done => {
        setTimeout(() => done(`stuck at ${video.currentTime}`), 12000);
        video.onended = () => done("ended");
        video.onerror = () => done(`error: ${video.error.message}`);
        if (!window.Hls) return video.src = url;
        const hls = new Hls();
        hls.config.fragLoadPolicy.default.errorRetry.maxRetryDelayMs = 50;  // it would take half a minute
        hls.on(Hls.Events.ERROR, (_, error) => error.fatal && done(`refused: ${error.response?.code}`));
        hls.loadSource(url);
        hls.attachMedia(video);
    });
    video.currentTime = from;
    video.play().catch(() => {});
    const outcome = await how;
    return {outcome, width: video.videoWidth, played: video.played.length ? video.played.end(0) : 0};
}"""


@pytest.fixture(scope="module")
def browser(new_box, tmp_path_factory):
    with new_box() as box, chromium(tmp_path_factory.mktemp("home"), [box.ca_file], box.port) as running:
        yield running


@pytest.fixture
def page(browser, origin):
    with browser.new_context() as context:
        opened = context.new_page()
        opened.goto(origin.serve(b"<video></video>", "text/html"))
        opened.asked = []
        opened.on("request", lambda request: opened.asked.append(request.url))
        yield opened


@pytest.fixture(scope="module")
def hls_js(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hls")
    subprocess.run(["npm", "pack", "--silent", "hls.js@1.7.5"], cwd=folder, check=True, capture_output=True)
    with tarfile.open(next(folder.iterdir())) as package:
        return package.extractfile("package/dist/hls.min.js").read().decode()


def unique(folder):
    return f"/{folder.name}"


@pytest.mark.parametrize(("container", "codec"), [("mp4", "h264"), ("webm", "vp9"), ("mp4", "av1")])
def test_files_play_seek_and_stop(page, origin, tmp_path, container, codec):
    clean, card, late = (
        origin.ranged(
            clip(tmp_path, story(*each), container, codec), path=f"{unique(tmp_path)}{each}".replace(" ", "")
        )
        for each in ((20,), (0, 4), (10, 10, 10))
    )
    for start in (0, 12):
        assert page.evaluate(PLAY, [clean, start]) == {"outcome": "ended", "width": 448, "played": 20}
    assert page.evaluate(PLAY, [card, 0]).items() >= {"outcome": "ended", "width": 640}.items()
    page.asked.clear()
    result = page.evaluate(PLAY, [late, 0])
    assert result["outcome"].startswith(("error", "ended")) and result["played"] <= 10
    assert len(page.asked) <= 5


@needs("npm")
@pytest.mark.parametrize(
    ("kind", "codec"), [("ts", "h264"), ("fmp4", "h264"), ("fmp4", "vp9"), ("fmp4", "av1")]
)
def test_streams_play_and_stop_through_hls_js(page, origin, tmp_path, hls_js, kind, codec):
    page.add_script_tag(content=hls_js)
    clean, late = (
        stream(origin, tmp_path, story(*each), kind, codec=codec)[0][0].rpartition("/")[0] + "/list"
        for each in ((12,), (6, 10, 60))
    )
    assert page.evaluate(PLAY, [clean, 0]).items() >= {"outcome": "ended", "width": 448}.items()
    page.asked.clear()
    result = page.evaluate(PLAY, [late, 0])
    assert (result["outcome"], result["played"] <= 6) == ("refused: 403", True)
    assert len(page.asked) <= 14
