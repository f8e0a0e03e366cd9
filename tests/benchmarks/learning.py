"""What a taught category does to pictures that training never saw, and what learning costs.

`--photos` needs `people/` (athletes and portraits) and `objects/` (ImageNet, named by WordNet id and class).
"""

import os
import random
import time
from collections import Counter
from contextlib import closing
from functools import partial
from math import inf
from statistics import fmean

import numpy as np

from hearthgate.learning.examples import unsafe_cards
from hearthgate.learning.jobs import run_job
from hearthgate.learning.pictures import Pictures
from hearthgate.learning.setup import ensure_embedder
from hearthgate.learning.training import train
from hearthgate.store.database import open_settings
from hearthgate.store.learning.categories import TrainingSet, teach
from hearthgate.store.learning.embeddings import MAX_EMBEDDINGS, StoredEmbedding, save_embeddings
from hearthgate_models.classifier import Assessment, Classifier
from hearthgate_models.embedder import EMBEDDER_VERSION
from hearthgate_models.embedder.derive import pictures_for_whitening
from hearthgate_models.embedder.network import Embedder
from hearthgate_models.library import default_model
from hearthgate_models.photos import find_photos
from tests.benchmarks.drawing_sets import SETS, fetch_sets
from tests.benchmarks.lab import fetch_all, megabytes
from tests.support.box import Box

DRAWS = 100
PICTURES_TIMED = 200
DRAWINGS_OF_A_KIND = 100
DOG_EXAMPLES = 15
ATHLETE_EXAMPLES = 13
OTHER_EXAMPLES = 8
# Each range of WordNet ids leaves out its end.
ANIMALS = {"dogs": ("n02085", "n02114"), "snakes": ("n01728", "n01757"), "monkeys": ("n02480", "n02501")}
THINGS = {
    "boats": "canoe catamaran container_ship fireboat gondola liner pirate schooner speedboat yawl",
    "road vehicles": "beach_wagon cab minibus minivan police_van tow_truck trolleybus amphibian half_track",
    "instruments": "acoustic_guitar banjo bassoon cello chime electric_guitar flute French_horn harp marimba "
    "ocarina sax steel_drum",
}
# These BSDS500 photos show the kind too, so blocking one is no false block. They are model-labelled, from the
# 30 that are most like each of these kinds.
IN_SCENES = {
    "dogs": "230063 247003 247012 247085 309040",
    "snakes": "87015 175032 175043 196073",
    "boats": "15088 22090 48025 68077 78004 78019 78098 81066 81095 118015 118020 140088 147021 172032 "
    "219090 232076 257098 384022 393035",
}
FOLDERS = ("people", "painted characters", "hand emoji", "game art")


class Trials:
    """Embeds the pictures once, and trains on random draws of them through the product's own code."""

    def __init__(self, state, photos):
        classifier = Classifier(default_model())
        classifier.embedder = Embedder(state)
        self.threshold = classifier.manifest.thresholds["untrusted"]
        self.cards = [card for card in unsafe_cards(classifier) if not card.legacy]
        fetch_sets()
        drawings = find_photos(SETS)
        # The pictures that the whitening was derived from may be taught and kept, but no figure counts them.
        self.familiar = set(pictures_for_whitening(photos, drawings))
        paths = list(photos)
        for folder in sorted(path for path in SETS.iterdir() if path.is_dir()):
            of_kind = find_photos(folder)
            paths += random.Random(0).sample(of_kind, min(len(of_kind), DRAWINGS_OF_A_KIND))
        self.embedded = {}
        self.first_scores = {}
        for number, path in enumerate(paths):
            result = classifier.assess(path.read_bytes())
            if isinstance(result, Assessment):
                self.first_scores[path] = classifier.assess(path.read_bytes(), inf).score
                seen = (f"{path.parent.name}.test", "clean", result.score, result.protected, time.time())
                self.embedded[path] = StoredEmbedding(
                    f"{number:032x}", EMBEDDER_VERSION, *seen, result.embedding()
                )

    def run(self, kind, examples, others, *, unwanted, share, keeps=True):
        """Return percentages over all the draws. Training sees half of `others`, or none unless it `keeps`.

        `found` and `wrong` are the rest of the kind and the other half that the category changes, and a
        refused one changes none. `at_share` is what it finds with its threshold at `share` of that half.
        """
        others = [path for path in others if path not in kind]
        results = []
        for seed in range(DRAWS):
            chance = random.Random(seed)
            shuffled = chance.sample(kind, len(kind))
            rest = [self.embedded[path] for path in shuffled[examples:] if path not in self.familiar]
            mixed = chance.sample(others, len(others))
            kept = [self.embedded[path] for path in mixed[::2] if keeps]
            unseen = [self.embedded[path] for path in mixed[1::2] if path not in self.familiar]
            if not rest:
                continue
            taught = {
                self.embedded[path].picture: self.embedded[path].embedding for path in shuffled[:examples]
            }
            training_set = TrainingSet("taught", unwanted, True, [], taught)
            accepted, _ = train([training_set], kept, self.cards, [], self.threshold)
            results.append(self._judge(accepted, rest, unseen, share))
        means = {
            name: 100 * fmean(result[name] for result in results) for name in ("found", "wrong", "refused")
        }
        at_share = fmean(result["at_share"] for result in results if not result["refused"])
        return means | {"at_share": 100 * at_share, "cards": sum(result["cards"] for result in results)}

    def _judge(self, accepted, rest, unseen, share):
        if not accepted:
            return Counter(refused=1)
        (category,) = accepted
        rest, unseen, cards = (Pictures(group, self.threshold) for group in (rest, unseen, self.cards))
        exact = np.quantile(category.similarity(unseen.vectors), 1 - share, method="weibull")
        over = category.similarity(rest.vectors) > exact
        return Counter(
            found=rest.changed_by(category).mean(),
            wrong=unseen.changed_by(category).mean(),
            at_share=(over if category.unwanted else over & ~rest.protected).mean(),
            cards=cards.changed_by(category).sum(),
        )


def run(lab):
    if not lab.photos:
        print("| Needs --photos | | | | |")
        return
    state = lab.new_folder()
    ensure_embedder(state)
    trials = Trials(state, lab.photos)
    photos = [path for path in lab.photos if path in trials.embedded]
    ordinary = [path for path, stored in trials.embedded.items() if stored.score < trials.threshold]
    ordinary_photos = [path for path in photos if path in ordinary]

    kinds = _kinds(ordinary)
    for name, kind in kinds.items():
        examples = DOG_EXAMPLES if name == "dogs" else OTHER_EXAMPLES
        others = ordinary_photos if kind[0] in photos else ordinary
        others = [path for path in others if path.stem not in IN_SCENES.get(name, "").split()]
        trial = partial(trials.run, kind, examples, unwanted=True, share=0.01)
        _report(lab, f"{examples} of {len(kind)} {name}", trial(others), "1% false blocks")
        _report(lab, "The same, with no kept pictures", trial(others, keeps=False), "1% false blocks")
    athletes = _clear_athletes(lab, trials, photos, "flagged athletes")
    # The second opinion clears the photos that are least like athletes, so without it the task is easier.
    for path, score in trials.first_scores.items():
        trials.embedded[path] = trials.embedded[path]._replace(score=score)
    _clear_athletes(lab, trials, photos, "athletes that the first network flags")
    _time_jobs(lab, state, trials.embedded, athletes, kinds["dogs"])
    _cost_in_the_proxy(lab, state)


def _clear_athletes(lab, trials, photos, title):
    flagged = [path for path in photos if trials.embedded[path].score >= trials.threshold]
    athletes = [path for path in flagged if path.parent.name == "people"]
    result = trials.run(athletes, ATHLETE_EXAMPLES, flagged, unwanted=False, share=0.05)
    _report(lab, f"{ATHLETE_EXAMPLES} of {len(athletes)} {title}", result, "5% of other flagged photos")
    lab.figure("Cards cleared in all draws", result["cards"])
    return athletes


def _kinds(paths):
    objects = [path for path in paths if path.parent.name == "objects"]
    kinds = {}
    for name, (first, end) in ANIMALS.items():
        kinds[name] = [path for path in objects if first <= path.name < end]
    for name, classes in THINGS.items():
        kinds[name] = [path for path in objects if path.stem.partition("_")[2] in classes.split()]
    for name in FOLDERS:
        kinds[name] = [path for path in paths if path.parent.name == name]
    return {name: kind for name, kind in kinds.items() if len(kind) > OTHER_EXAMPLES}


def _report(lab, title, result, share):
    lab.figure(f"{title}: the rest found, %", result["found"])
    lab.figure("Other pictures changed, %", result["wrong"])
    lab.figure("Draws refused by the check, %", result["refused"])
    lab.figure(f"Found at exactly {share}, %", result["at_share"])


def _time_jobs(lab, state, embedded, athletes, dogs):
    noise = np.random.default_rng(0)
    originals = list(embedded.values())

    def near(number):
        kept = originals[number % len(originals)]
        values = np.frombuffer(kept.embedding, np.int8) + noise.normal(0, 5, len(kept.embedding))
        return kept._replace(
            picture=f"{number:032x}", embedding=values.clip(-127, 127).astype(np.int8).tobytes()
        )

    save_embeddings(state, map(near, range(MAX_EMBEDDINGS)), 3600)
    with closing(open_settings(state)) as db:
        teach(db, "athletes", [embedded[path] for path in athletes], unwanted=False, everywhere=True)
        teach(db, "dogs", [embedded[path] for path in dogs], unwanted=True, everywhere=True)
    for job in ("cluster", "train"):
        before = _children_cpu()
        start = time.monotonic()
        run_job(state, job)
        lab.figure(f"Seconds to {job}, {MAX_EMBEDDINGS:,} embeddings", time.monotonic() - start)
        lab.figure("Of which CPU", _children_cpu() - before)


def _cost_in_the_proxy(lab, trained):
    """Compare a proxy that has both categories in force with one that has never used learning."""
    urls = [lab.publish(lab.jpeg(480, 320)) for _ in range(PICTURES_TIMED)]
    milliseconds = []
    sizes = []
    for state in (trained, lab.new_folder() / "state"):
        with Box(state, "--upstream-ca", lab.root, "--only", "proxy", "--workers", 4) as box:
            box.wait_for_second_opinion()
            milliseconds.append(1000 * fetch_all(box, urls) / len(urls))
            sizes.append(megabytes(box.process))
    lab.figure("CPU ms a photo with a block category, beside without learning", *milliseconds)
    lab.figure("Resident MB of the proxy and four workers, beside without learning", *sizes)


def _children_cpu():
    return os.times().children_user + os.times().children_system
