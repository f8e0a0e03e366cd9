"""What video costs, how soon it starts, and how often an ordinary one is wrongly stopped."""

import random
from functools import partial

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
from tests.support.clips import clip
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


def film(lab):
    """1080p at 30 frames a second, with a key frame and a new picture every two seconds."""
    slides = [(image(lab.jpeg(1920, 1080)), 2) for _ in range(SECONDS // 2)]
    return clip(lab.new_folder(), slides, "mp4", size=(1920, 1080), rate=30, movflags="faststart")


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
    box, data = lab.hearthgate(), film(lab)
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
