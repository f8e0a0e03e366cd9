"""What video costs, how soon it starts, and how often an ordinary one is wrongly stopped."""

import io
import os
import random
import re
import time
from functools import partial
from itertools import cycle, islice

import av
from PIL import Image, ImageOps

from hearthgate.policy.frames import frame_threshold, should_stop
from hearthgate.policy.zones import Zone
from hearthgate.scan.protocol import ScoreVideoUnit
from hearthgate.scan.sandboxed.video import score_unit
from hearthgate_models.classifier import Classifier
from hearthgate_models.library import default_model
from tests.benchmarks.lab import fetch_all, medians
from tests.support.browser import chromium
from tests.support.clips import FRAGMENTED, clip
from tests.support.pictures import image

SECONDS, HOUR_OF_SLIDES = 20, 1800
TO_FIRST_FRAME = """async url => {
    const video = Object.assign(document.createElement("video"), {muted: true, src: url});
    const start = performance.now();
    await video.play();
    const taken = performance.now() - start;
    video.removeAttribute("src");
    video.load();
    return taken;
}"""
# Each way to pack a film: a muxer and its options.
PACKINGS = {
    "MP4": ("mp4", {"movflags": "faststart"}),
    "fragmented MP4": ("mp4", FRAGMENTED),
    "WebM": ("webm", {}),
    "HLS": ("hls", {"hls_list_size": "0"}),
    "HLS of fragments": ("hls", {"hls_list_size": "0", "hls_segment_type": "fmp4"}),
}
# For each codec, height and frame rate: the packings, and the seconds for which each plays. The longest are
# single runs.
FILMS = {
    ("h264", 1080, 30): {
        "MP4": (2, SECONDS, 10 * SECONDS),
        "fragmented MP4": (SECONDS, 10 * SECONDS),
        "HLS": (SECONDS, 10 * SECONDS),
        "HLS of fragments": (SECONDS,),
    },
    ("h264", 360, 30): {"MP4": (SECONDS,)},
    ("h264", 2160, 2): {"MP4": (SECONDS,)},
    ("vp9", 1080, 5): {"WebM": (2, SECONDS, 10 * SECONDS)},
    ("av1", 1080, 5): {"MP4": (SECONDS,), "WebM": (SECONDS,)},
}


def film(lab, codec, height, rate):
    """An MP4 with a key frame and a new picture every two seconds."""
    size = (height * 16 // 9, height)
    slides = [(image(lab.jpeg(*size)), 2) for _ in range(SECONDS // 2)]
    return clip(lab.new_folder(), slides, "mp4", codec, size=size, rate=rate, movflags="faststart")


def repacked(lab, data, packing, seconds):
    """The film's frames, cut or repeated to this length. Return its first file, and any others in order."""
    folder = lab.new_folder()
    muxer, options = PACKINGS[packing]
    with av.open(str(folder / "film"), "w", format=muxer, options=options) as output:
        for start in range(0, seconds, SECONDS):
            with av.open(io.BytesIO(data)) as source:
                frames = source.streams.video[0]
                if not start:
                    copy = output.add_stream_from_template(frames, opaque=True)
                shift = int(start / frames.time_base)
                for packet in source.demux(frames):
                    if packet.size and start + packet.pts * packet.time_base < seconds:
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, copy
                        output.mux(packet)
    first, *others = sorted(folder.iterdir(), key=lambda path: (path.suffix == ".m4s", len(path.name), path))
    return first, others


def published(lab, first, others):
    """Return the addresses of a file, or of a playlist and all that it lists."""
    if not others:
        return [lab.publish(first.read_bytes())]
    urls = {path.name: lab.publish(path.read_bytes(), path.suffix) for path in others}
    playlist = re.sub(r"\w+\.(?:ts|m4s|mp4)", lambda name: urls[name[0]], first.read_text())
    return [lab.publish(playlist.encode(), ".m3u8"), *urls.values()]


def bare_seconds(data, seconds, classifier):
    """The least that FFmpeg takes to decode and shrink the same key frames, and the network to score them."""
    width, height = classifier.manifest.input.size
    with av.open(io.BytesIO(data)) as source:
        decoder = source.streams.video[0].codec_context
        decoder.thread_count, decoder.options = 1, {"skip_loop_filter": "all"}
        keys = [packet for packet in source.demux() if packet.is_keyframe]
        started = time.process_time()
        for packet in islice(cycle(keys), seconds // 2):
            (frame,) = [*decoder.decode(packet), *decoder.decode(None)]
            decoder.flush_buffers()
            classifier.probabilities(frame.to_image(width=width, height=height, interpolation="AREA"))
        return time.process_time() - started


def costs(lab, box, films):
    classifier = Classifier(default_model())
    for (codec, height, rate), packings in FILMS.items():
        data = films[codec, height, rate]
        for packing, lengths in packings.items():
            for seconds in lengths:
                urls = published(lab, *repacked(lab, data, packing, seconds))
                through = partial(fetch_all, box, urls, connections=1)
                bare = partial(bare_seconds, data, seconds, classifier)
                taken = medians(through, bare, rounds=3) if seconds <= SECONDS else (through(), bare())
                name = f"CPU ms a key frame, {height}p {codec.upper()}, {packing}, {seconds} s"
                lab.figure(
                    f"{name}, beside decoding and inference", *(2000 * each / seconds for each in taken)
                )


def stops_an_hour(samples, threshold, certain):
    """After a stop the viewer is taken to carry on. One stretch of ten seconds counts once."""
    stops, start = 0, 0
    for end in range(1, len(samples) + 1):
        if should_stop(samples[max(0, end - 8) : end], threshold, certain) and end - start > 5:
            stops, start = stops + 1, end
    return 3600 * stops / sum(sample.seconds for sample in samples)


def wrong_stops(lab):
    classifier, shows = Classifier(default_model()), {}
    if lab.photos:
        slides = ((ImageOps.pad(Image.open(path).convert("RGB"), (640, 360)), 2) for path in lab.photos)
        data = clip(lab.new_folder(), [*slides], "mp4", size=(640, 360), rate=1, movflags="faststart")
        shown = [*score_unit(classifier, ScoreVideoUnit("mp4"), data)]
        shows["slides in folder order, 2 s each"] = (shown * 2)[:HOUR_OF_SLIDES]
        shows["slides in random order, 2 s each"] = random.Random(1).choices(shown, k=100 * HOUR_OF_SLIDES)
        shows["slides held for 10 s each"] = [sample for sample in shown for _ in range(5)]
    if lab.clips:
        real = []
        for path in sorted(lab.clips.iterdir()):
            with av.open(path) as opened:
                container = opened.format.name.split(",")[0]
            real += score_unit(classifier, ScoreVideoUnit(container), path.read_bytes())
        shows[f"real clips, {sum(sample.seconds for sample in real):.0f} s"] = real
    for name, samples in shows.items():
        for zone in Zone:
            threshold = frame_threshold(zone, classifier.manifest.thresholds)
            rate = stops_an_hour(samples, threshold, classifier.manifest.certain_score)
            lab.figure(f"Wrong stops an hour, {name}, {zone}", rate)


def run(lab):
    os.environ["SVT_LOG"] = "0"  # The AV1 encoder would print its settings into the table.
    box, films = lab.hearthgate(), {kind: film(lab, *kind) for kind in FILMS}
    costs(lab, box, films)
    data = films["h264", 1080, 30]
    (cost,) = medians(lambda: fetch_all(box, [lab.publish(data, ".mp4")], connections=1), rounds=3)
    lab.figure(
        f"% of a core, 1080p H.264 at {8 * len(data) / SECONDS / 1e6:.1f} Mbit/s",
        100 * cost / SECONDS,
    )

    def start(page):
        return page.evaluate(TO_FIRST_FRAME, lab.publish(data, ".mp4"))

    waits = []
    for port in (box.port, None):
        with chromium(lab.new_folder(), [lab.root, box.ca_file], port) as browser:
            (page := browser.new_page()).goto(lab.publish(b"<p>", ".html"))
            waits += medians(partial(start, page))
    lab.figure("Ms added before playback starts", waits[0] - waits[1])
    wrong_stops(lab)
