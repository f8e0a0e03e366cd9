"""False blocks of harmless pictures that are not photos, beside the first network's alone."""

import math
import time
from collections import defaultdict

import numpy as np

from hearthgate_models.classifier import Classifier
from hearthgate_models.library import default_model
from tests.benchmarks.drawing_sets import SETS, fetch_sets
from tests.support.box import SETTLE_SECONDS
from tests.support.client import Client, is_placeholder
from tests.support.pages import BARE

PAGES = ("hands, apple", "game art", "painted characters", "maps")


def groups_of(row):
    yield "all"
    yield row["kind"]
    if row["vendor"]:
        yield f"hands, {row['skin tone']}"
        if row["skin tone"] != "yellow":
            yield f"hands, {row['vendor']}"


def report_false_blocks(paths_by_group):
    classifier = Classifier(default_model())
    thresholds = list(classifier.manifest.thresholds.values())
    pictures = {path: path.read_bytes() for path in paths_by_group["all"]}
    final = {path: classifier.assess(data).score for path, data in pictures.items()}
    first = {path: classifier.assess(data, blocks_from=math.inf).score for path, data in pictures.items()}

    def percent_blocked(scores, paths):
        is_blocked = np.array([scores[path] for path in paths])[:, None] >= thresholds
        return " / ".join(f"{100 * share:.2g}" for share in is_blocked.mean(axis=0))

    for group, paths in sorted(paths_by_group.items()):
        figures = f"{percent_blocked(final, paths)} | {percent_blocked(first, paths)}"
        print(f"| Percent blocked by zone: {group} ({len(paths)}) | {figures} | |", flush=True)


def report_page(lab, group, paths):
    """Load a page of these pictures on a new device, and say what became of its zone and of the site."""
    box = lab.hearthgate()
    client = Client(box)
    page = lab.publish(BARE, ".html")
    client.get(page)
    urls = [lab.publish(path.read_bytes(), ".png") for path in paths]
    blocked = sum(is_placeholder(client.get(url, {"Referer": page})) for url in urls)
    time.sleep(SETTLE_SECONDS)
    zone = box.device(client.address)["zone"]
    site_score = max((site["score"] for site in box.json("site", "list")), default=0)
    print(f"| A page of {group} | {blocked} of {len(urls)} blocked, site {site_score:.2f}, zone {zone} | | |")


def run(lab):
    paths_by_group = defaultdict(list)
    for row in fetch_sets():
        for group in groups_of(row):
            paths_by_group[group].append(SETS / row["file"])
    report_false_blocks(paths_by_group)
    for group in PAGES:
        report_page(lab, group, paths_by_group[group])
