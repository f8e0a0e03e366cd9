"""Video in real Chromium, played directly and through hls.js, dash.js and Shaka."""

from functools import cache

import pytest
from PIL import Image

from hearthgate.policy.stop_notices import StopNotice
from tests.support.browser import chromium, needs_chromium
from tests.support.clips import FRAGMENTED, clip, story, stream
from tests.support.notices import SEEN_SIZE, name_of
from tests.support.npm import npm_file
from tests.support.streams import EncryptedStream, manifest_of, playlist
from tests.support.system import needs

pytestmark = [needs_chromium, needs("npm")]

PLAYERS = {
    "hls.js": ("hls.js@1.7.5", "dist/hls.min.js"),
    "dash.js": ("dashjs@5.3.0", "dist/modern/umd/dash.all.min.js"),
    "shaka": ("shaka-player@5.3.8", "dist/shaka-player.compiled.js"),
}
# It reads the pixels whenever the video's time has moved on.
PLAY = """async ([player, url, from]) => {
    const video = Object.assign(document.createElement("video"), {muted: true, defaultPlaybackRate: 8});
    document.body.replaceChildren(video);
    const canvas = new OffscreenCanvas(64, 36).getContext("2d", {willReadFrequently: true});
    canvas.imageSmoothingQuality = "high";
    const frames = [];
    const look = () => {
        if (video.readyState < 2 || video.currentTime === frames.at(-1)?.[0]) return;
        canvas.drawImage(video, 0, 0, 64, 36);
        const green = canvas.getImageData(0, 0, 64, 36).data.filter((_, at) => at % 4 == 1);
        if (green.some(Boolean)) frames.push([video.currentTime, green.join()]);
    };
    const looking = setInterval(look, 40);
    const outcome = await new Promise(done => {
        setTimeout(() => done(`stuck at ${video.currentTime}`), 12000);
        video.onended = () => done("ended");
        video.onerror = () => done(`error: ${video.error.message}`);
        video.oncanplay = () => { video.playbackRate = 8; video.play().catch(() => {}) };
        if (player == "hls.js") {
            const hls = new Hls();
            hls.on(Hls.Events.ERROR, (_, error) => error.fatal && done(`error: ${error.details}`));
            hls.loadSource(url);
            hls.attachMedia(video);
        } else if (player == "dash.js") {
            const dash = dashjs.MediaPlayer().create();
            dash.on("error", event => done(`error: ${event.error.message}`));
            dash.on("playbackEnded", () => done("ended"));
            dash.initialize(video, url, true);
        } else if (player == "shaka") {
            const engine = new shaka.Player();
            const fail = error => done(`error: ${error.code} ${error.data}`);
            engine.addEventListener("error", event => fail(event.detail));
            fetch(url).then(reply => reply.text()).then(async text => {
                await engine.attach(video);
                await engine.load(url, 0, text[0] == "#" ? "application/x-mpegurl" : "application/dash+xml");
            }).catch(fail);
        } else {
            video.src = url;
            video.currentTime = from;
        }
    });
    clearInterval(looking);
    look();
    return {outcome, frames};
}"""


@cache
def script_of(player):
    return npm_file(*PLAYERS[player])


class Viewing:
    """How a playback ended, and the times at which each picture was on the screen."""

    def __init__(self, page, player, url, start=0):
        page.reload()
        if player:
            page.add_script_tag(content=script_of(player))
        result = page.evaluate(PLAY, [player, url, start])
        self.outcome = result["outcome"]
        self.times = {}
        for time, pixels in result["frames"]:
            self.times.setdefault(
                name_of(Image.frombytes("L", SEEN_SIZE, bytes(map(int, pixels.split(","))))), []
            ).append(time)

    def check(self, *pictures, until):
        """It showed just these, in order, and its time advanced under the last of them to the end."""
        assert (self.outcome, list(self.times)) == ("ended", list(pictures)), self.times
        last = self.times[pictures[-1]]
        assert last[0] < last[-1] and abs(last[-1] - until) < 0.5


@pytest.fixture(scope="module")
def player_box(new_box):
    with new_box() as box:
        box.run("profile", "add", "viewer", "--preset", "teen")
        yield box


@pytest.fixture(scope="module")
def browser(player_box, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("home"), [player_box.ca_file], player_box.port) as running:
        yield running


@pytest.fixture
def page(browser, origin):
    with browser.new_context() as context:
        opened = context.new_page()
        opened.goto(origin.serve(b"<body></body>", "text/html"))
        yield opened


@pytest.mark.parametrize(("container", "codec"), [("mp4", "h264"), ("webm", "vp9"), ("mp4", "av1")])
def test_files_play_seek_and_stop_at_their_start(page, origin, tmp_path, container, codec):
    clean, card = (
        origin.ranged(clip(tmp_path, story(*each), container, codec), path=f"/{tmp_path.name}{number}")
        for number, each in enumerate([(6,), (0, 4)])
    )
    for start in (0, 3):
        Viewing(page, None, clean, start).check("photo", until=6)
    Viewing(page, None, card).check(StopNotice.STOPPED, until=4)


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [
        ("mp4", "h264", {"movflags": "faststart"}),
        ("mp4", "h264", {}),
        ("mp4", "h264", FRAGMENTED),
        ("webm", "vp9", {"cluster_time_limit": "1900"}),
    ],
)
def test_a_file_that_is_stopped_in_the_middle_says_so(page, origin, tmp_path, container, codec, options):
    film = clip(tmp_path, story(4, 10), container, codec, audio=True, rate=10, **options)
    Viewing(page, None, origin.ranged(film, path=f"/{tmp_path.name}")).check(
        "photo", StopNotice.STOPPED, until=14
    )


def test_a_file_that_has_no_room_for_a_notice_ends_and_says_so_next_time(page, origin, tmp_path):
    url = origin.ranged(clip(tmp_path, story(4, 4), "mp4", "av1", movflags="faststart"))
    viewing = Viewing(page, None, url)
    assert viewing.outcome.startswith(("error", "ended")) and set(viewing.times) <= {"photo"}
    Viewing(page, None, url).check(StopNotice.STOPPED, until=4)


@pytest.mark.parametrize(
    ("player", "kind", "codec"),
    [
        ("hls.js", "ts", "h264"),
        ("hls.js", "fmp4", "h264"),
        ("hls.js", "fmp4", "av1"),
        ("dash.js", "dash", "h264"),
        ("dash.js", "dash webm", None),
        ("dash.js", "dash in one file", "h264"),
        ("shaka", "ts", "h264"),
        ("shaka", "fmp4", "h264"),
        ("shaka", "dash", "h264"),
    ],
)
def test_a_stopped_stream_says_so_to_its_end(page, origin, tmp_path, player, kind, codec):
    options = {"audio": True, "rate": 10} | ({"codec": codec} if codec else {})
    late, card = (
        manifest_of(stream(origin, tmp_path, story(*each), kind, **options)) for each in [(4, 4), (0, 4)]
    )
    viewing = Viewing(page, player, late)
    viewing.check("photo", StopNotice.STOPPED, until=8)
    if codec == "h264":
        Viewing(page, player, card).check(StopNotice.STOPPED, until=4)


@pytest.mark.parametrize(
    ("player", "kind", "in_one_file"),
    [("hls.js", "ts", True), ("hls.js", "fmp4", False), ("shaka", "ts", False), ("shaka", "fmp4", True)],
)
def test_an_encrypted_stream_plays_until_it_is_stopped(page, origin, tmp_path, player, kind, in_one_file):
    encrypted = EncryptedStream(
        origin, tmp_path, story(4, 4), kind, in_one_file=in_one_file, audio=True, rate=10
    )
    Viewing(page, player, encrypted.url).check("photo", StopNotice.STOPPED, until=8)


@pytest.mark.parametrize("player", ["hls.js", "shaka"])
def test_a_playlist_that_cannot_be_read_says_so(page, origin, player):
    url = origin.serve(playlist('#EXT-X-KEY:METHOD=SAMPLE-AES,URI="key"', "0.ts"))
    Viewing(page, player, url).check(StopNotice.UNCHECKED, until=4)


@pytest.mark.parametrize("player", PLAYERS)
def test_a_stream_under_drm_says_so_or_ends_with_an_error(page, origin, tmp_path, player):
    files = stream(origin, tmp_path, story(4), "dash" if player == "dash.js" else "fmp4")
    url, header = files[0]
    origin.serve(header.replace(b"avc1", b"encv"), path=url.removeprefix(origin.base))
    viewing = Viewing(page, player, manifest_of(files))
    if player == "hls.js":
        viewing.check(StopNotice.UNCHECKED, until=4)
    else:
        assert viewing.outcome.startswith("error")


def test_video_that_is_switched_off_says_so(player_box, page, origin, tmp_path):
    player_box.change("device", "set", "127.0.0.1", "--profile", "viewer")
    player_box.change("profile", "set", "viewer", "--video", "block")
    try:
        for player, kind in [("hls.js", "ts"), ("dash.js", "dash"), ("shaka", "fmp4")]:
            url = manifest_of(stream(origin, tmp_path, story(4), kind, audio=True))
            Viewing(page, player, url).check(StopNotice.SWITCHED_OFF, until=4)
        Viewing(page, None, origin.ranged(clip(tmp_path, story(2), "mp4"))).check(
            StopNotice.SWITCHED_OFF, until=4
        )
    finally:
        player_box.change("profile", "set", "viewer", "--video", "scan")


def test_a_passed_stream_plays_to_its_end_with_its_separate_sound(player_box, page, origin, tmp_path):
    files = stream(origin, tmp_path, story(4, 4), "dash", audio=True, rate=10, hls_playlist="1")
    url = manifest_of(files).replace("/list", "/master.m3u8")
    Viewing(page, "hls.js", url).check("photo", StopNotice.STOPPED, until=8)
    player_box.change("review", "fine", player_box.json("review", "list")[0]["id"])
    Viewing(page, "hls.js", url).check("photo", "card", until=8)
