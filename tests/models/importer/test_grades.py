import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate_models.class_lists import as_ranges
from hearthgate_models.errors import ModelError
from hearthgate_models.importer.grades import grade_classes

NAMED = ["drawings", "hentai", "neutral", "porn", "sexy"]
NUMBERED = [str(number) for number in range(40)]


def weights(labels, **choices):
    return [kind.weight for kind in grade_classes(labels, choices)]


def test_names_numbers_and_weights():
    assert weights(NAMED, explicit=["Porn, hentai,"], racy=["sexy"], safe=["0", "2"]) == [0, 1, 0, 1, 0.5]
    assert weights(NAMED, safe=["neutral"], racy=["3 - 4 = 0.3"], explicit=["rest=0.9"]) == [
        0.9,
        0.9,
        0,
        0.3,
        0.3,
    ]


def test_a_name_comes_before_any_other_reading():
    labels = ["1", "0", "bikini, two-piece", "a=b", "rest"]
    choices = {"explicit": ["0", "a=b"], "racy": ["bikini, two-piece=0.2"], "safe": ["1,rest"]}
    assert weights(labels, **choices) == [0, 1, 0.2, 1, 0]


def test_classes_that_share_a_name_are_told_apart():
    classes = grade_classes(["crane", "crane", "dog"], {"safe": ["crane"], "explicit": ["dog"]})
    assert [kind.name for kind in classes] == ["crane (0)", "crane (1)", "dog"]


@pytest.mark.parametrize(
    ("labels", "choices", "cause"),
    [
        (NAMED, {"explicit": ["nsfw"]}, "no class 'nsfw'. The classes are 0 'drawings', 1 'hentai'"),
        (NAMED, {"explicit": ["porn"], "safe": ["0,2"]}, "no grade: 1 'hentai', 4 'sexy'"),
        (NAMED, {"explicit": ["porn"], "safe": ["0-4"]}, "'porn' is given two grades"),
        (NAMED, {"explicit": ["rest"], "safe": ["rest"]}, "given twice"),
        (NAMED, {"safe": ["rest"]}, "at least one racy or explicit"),
        (NAMED, {"racy": ["rest"]}, "at least one class must be safe"),
        (NAMED, {"safe": ["neutral=1"]}, "takes no weight"),
        *((NAMED, {"racy": [f"sexy={weight}"]}, "above 0 and at most 1") for weight in (0, 2, "nan", "")),
        (NUMBERED, {"explicit": ["dog"]}, r"0-39 \(the config has no label_names\)"),
        (NUMBERED, {"explicit": ["30-40"]}, "no class '30-40'"),
        (NUMBERED, {"explicit": ["9-3"]}, "no class '9-3'"),
    ],
)
def test_mistakes_are_named(labels, choices, cause):
    with pytest.raises(ModelError, match=cause):
        grade_classes(labels, choices)


@given(st.sets(st.integers(0, 39), min_size=1, max_size=39))
def test_printed_ranges_select_the_same_classes(numbers):
    found = weights(NUMBERED, explicit=[as_ranges(sorted(numbers))], safe=["rest"])
    assert {number for number, weight in enumerate(found) if weight} == numbers


@given(st.text("0123456789,-=. porn", max_size=12))
def test_any_text_is_read_or_refused_plainly(text):
    try:
        found = weights(NAMED, explicit=[text], safe=["rest"])
    except ModelError:
        return
    assert min(found) == 0 < max(found) <= 1
