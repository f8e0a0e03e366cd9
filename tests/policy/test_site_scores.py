import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.content.page_text import score_page
from hearthgate.policy.domains import site_of
from hearthgate.policy.site_scores import (
    ADULT_FROM,
    DOUBTFUL_FROM,
    PAGE_WEIGHT,
    Evidence,
    NavigationSource,
    Observation,
)
from tests.support.pages import ABOUT_SEX, ADULT, CLEAN, LABELLED, page

NOW = 10**9


def evidence(text=None, pictures=(), arrival=NavigationSource.FRONT):
    gathered = Evidence()
    gathered.add_page("page", Observation(text or 0, 0 if text is None else PAGE_WEIGHT, NOW, arrival))
    for number, score in enumerate(pictures):
        gathered.add_picture(str(number), score, NOW)
    return gathered


def test_words_and_labels_score_a_page():
    assert (score_page(ADULT).score > 0.99, score_page(CLEAN).score < 0.05) == (True, True)
    assert score_page(LABELLED).labelled and score_page(CLEAN, rating_header="adult").labelled
    assert not score_page(
        page("About labels", "Sites write RTA-5042-1996-1400-1577-RTA in a rating tag.")
    ).labelled


@pytest.mark.parametrize("kind", ABOUT_SEX)
def test_writing_about_sex_is_not_adult(kind):
    assert score_page(ABOUT_SEX[kind]).score < DOUBTFUL_FROM / 2


def test_words_that_the_address_put_there_do_not_count():
    words = "free porn sex videos xxx movies"
    assert (
        score_page(page(words, words)).score
        > 0.9
        > 0.1
        > score_page(page(words, words), "/" + words.replace(" ", "%20")).score
    )


@pytest.mark.parametrize("unit", [b"<script", b"<", b"<meta name=", b"<!--", b"<title", b"porn "])
def test_hostile_markup_still_gets_a_score(unit):
    assert 0 <= score_page(unit * 10**5).score <= 1


def test_a_site_is_its_registrable_domain():
    hosts = ("www.example.co.uk", "one.blogspot.com", "10.0.0.1", "localhost")
    assert [*map(site_of, hosts)] == ["example.co.uk", "one.blogspot.com", "10.0.0.1", "localhost"]


def test_either_source_stands_in_and_together_they_are_steadier():
    verdicts = [each.verdict("a.test", NOW).rating(NOW) for each in (evidence(1), evidence(None, [1] * 15))]
    assert verdicts == ["adult", "adult"]
    assert evidence(1, [0] * 15).verdict("a.test", NOW).rating(NOW) == "doubtful"
    assert evidence(0, [1] * 15).verdict("a.test", NOW).rating(NOW) == "doubtful"


@given(st.floats(0, 1), st.lists(st.floats(0, 1), max_size=40), st.integers(0, 200))
def test_a_verdict_runs_out_when_the_decayed_score_says_so(text, pictures, days):
    gathered, later = evidence(text, pictures), NOW + days * 86400
    score = gathered.score(later)
    if min(abs(score - edge) for edge in (DOUBTFUL_FROM, ADULT_FROM)) > 1e-6:
        expected = "adult" if score > ADULT_FROM else "doubtful" if score > DOUBTFUL_FROM else "clean"
        assert gathered.verdict("a.test", NOW).rating(later) in (
            expected,
            expected.replace("adult", "doubtful"),
        )
        assert text < ADULT_FROM or gathered.verdict("a.test", NOW).rating(later) == expected
    assert gathered.score(NOW + 365 * 86400) < 0.01
