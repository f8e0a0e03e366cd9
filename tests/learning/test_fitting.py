"""Thresholds and the check, on made-up embeddings, of which there can be thousands."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hearthgate.learning.fitting import RIDGE_PENALTY_A_ROW, ridge
from hearthgate.learning.pictures import Pictures
from hearthgate.learning.training import train
from hearthgate.store.learning.categories import TrainingSet
from hearthgate.store.learning.embeddings import StoredEmbedding
from hearthgate_models.embedder import EMBEDDER_VERSION
from hearthgate_models.embedding import unit

# With so few values, unrelated pictures are alike enough that the negatives set the threshold.
LENGTH = 100
SCORE_THRESHOLD = 0.2


class World:
    """Draws pictures as noise, with more or less of one kind in them."""

    def __init__(self):
        self._chance = np.random.default_rng(0)
        self._ids = itertools.count()

    def draw(self, count, likeness=0.0, sites=10, kind=0, **fields):
        rows = self._chance.normal(0, 10, (count, LENGTH))
        rows[:, kind] += 100 * likeness
        fields = {"text": None, "score": 0, "protected": False, "time": 0} | fields
        return [
            StoredEmbedding(
                str(next(self._ids)),
                EMBEDDER_VERSION,
                f"{number // 2 % sites}.test",
                embedding=row.clip(-127, 127).astype(np.int8).tobytes(),
                **fields,
            )
            for number, row in enumerate(rows)
        ]


@pytest.fixture
def world():
    return World()


def taught(examples, name="kind", unwanted=True):
    return TrainingSet(name, unwanted, True, [], {example.picture: example.embedding for example in examples})


def trained(examples, stored, in_force=()):
    (category,), (line,) = train([taught(examples)], stored, [], in_force, SCORE_THRESHOLD)
    return category, line


def changed_by(category, stored):
    return Pictures(stored, SCORE_THRESHOLD).changed_by(category)


def on_site(site, stored):
    return [picture._replace(site=site) for picture in stored]


def browsed(category, stored):
    """Mark what the category catches, as the proxy does."""
    return [
        picture._replace(caught_by=category.name) if is_caught else picture
        for picture, is_caught in zip(stored, changed_by(category, stored), strict=True)
    ]


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(3, 12))
def test_leaving_a_row_out_gives_what_fitting_again_would(seed, count):
    rows = unit(np.random.default_rng(seed).normal(size=(count, 8)).astype(np.float32))
    targets = (np.arange(count) < 2).astype(np.float32)
    _, left_out = ridge(rows, targets)
    for position in range(count):
        rest = np.delete(rows, position, axis=0)
        weights = np.linalg.solve(
            rest.T @ rest + RIDGE_PENALTY_A_ROW * count * np.eye(8), rest.T @ np.delete(targets, position)
        )
        assert left_out[position] == pytest.approx(unit(weights) @ rows[position], abs=1e-3)


def test_a_block_category_blocks_the_share_of_new_pictures_that_it_aims_at_and_reports(world):
    category, line = trained(world.draw(30, 0.45), world.draw(4000))
    wrong = changed_by(category, world.draw(20_000)).mean()
    assert 0.005 < wrong < 0.015
    assert line["blocked_after"] / line["others"] == pytest.approx(wrong, abs=0.005)
    assert changed_by(category, world.draw(500, 0.45)).mean() > 0.75


@pytest.mark.parametrize("sampled", [True, False])
def test_what_a_category_caught_neither_refuses_nor_narrows_it(world, sampled):
    examples = world.draw(30, 0.45)
    kept = world.draw(1000)
    category, _ = trained(examples, kept)
    caught = on_site("gallery.test", world.draw(1000, 0.45, caught_by="kind", sampled=sampled))
    again, line = trained(examples, kept + caught, [category])
    assert (again, line["problem"], line["caught"]) == (category, None, 1000)


def test_a_kind_that_the_household_browses_is_found_as_well_at_every_training(world):
    examples = world.draw(15, 0.45)
    new = world.draw(1000, 0.45)
    kept = world.draw(1000)
    category, _ = trained(examples, kept)
    never_browsed = changed_by(category, new).mean()
    kept += on_site("pets.test", world.draw(40, 0.45) + world.draw(60))
    category, _ = trained(examples, kept)
    for visit in range(3):
        assert changed_by(category, new).mean() == pytest.approx(never_browsed, abs=0.03)
        kept += browsed(category, on_site(f"pets{visit}.test", world.draw(40, 0.45) + world.draw(60)))
        category, line = trained(examples, kept, [category])
        assert line["problem"] is None


def test_training_again_and_again_blocks_no_more(world):
    examples = world.draw(30, 0.3)
    category, _ = trained(examples, world.draw(2000))
    for _ in range(6):
        # The earlier pictures have expired, so every false block that is left has been caught.
        category, _ = trained(examples, browsed(category, world.draw(2000)), [category])
    assert changed_by(category, world.draw(20_000)).mean() < 0.015


def test_a_category_that_catches_much_on_most_sites_is_refused_all_the_same(world):
    examples = world.draw(30, 0.3)
    category, _ = trained(examples, world.draw(2))
    everyday = browsed(category, world.draw(1000, 0.3))
    kept, line = trained(examples, everyday, [category])
    assert kept == category and "most sites" in line["problem"]


def test_the_catches_of_a_removed_category_are_ordinary_again_if_they_were_sampled(world):
    stored = [*world.draw(100, caught_by="gone"), *world.draw(100, caught_by="gone", sampled=False)]
    _, line = trained(world.draw(30, 0.8), stored)
    assert line["others"] == 50


def test_allow_categories_that_act_everywhere_are_checked_together(world):
    kinds = range(1, 7)
    sets = [taught(world.draw(30, 0.3, kind=kind), f"kind {kind}", unwanted=False) for kind in kinds]
    accepted, report = train(sets, world.draw(2000, score=0.5), [], [], SCORE_THRESHOLD)
    assert report[0]["problem"] is None and "too many" in report[-1]["problem"]
    new = world.draw(5000, score=0.5)
    assert np.any([changed_by(category, new) for category in accepted], axis=0).mean() < 0.06


def test_an_allow_category_that_would_clear_a_card_or_a_held_out_adult_picture_is_refused(world):
    fine = [taught(world.draw(30, 1), unwanted=False)]
    alike = [picture for picture in world.draw(2, 1.2, score=0.5, text="adult") if int(picture.picture) % 2]
    for stored, cards, reason in (([], alike, "test card"), (alike, [], "adult site")):
        accepted, (line,) = train(fine, stored, cards, [], SCORE_THRESHOLD)
        assert accepted == [] and reason in line["problem"]
