"""Daily budgets, through the commands and `admit`."""

import json
import time
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.policy.admission import admit
from hearthgate.policy.budget_words import find_subject
from hearthgate.policy.catalogue import SERVICES
from hearthgate.policy.decisions import Cause
from hearthgate.policy.schedule import DAYS
from hearthgate.policy.screen_time import ONLINE, Subject, SubjectKind
from hearthgate.policy.site_categories import SITE_CATEGORIES
from hearthgate.policy.time_budgets import Account, Ledger
from hearthgate.policy.time_limits import limit_ends
from hearthgate.store.database import open_settings
from hearthgate.store.household.snapshot import load_policy
from tests.support import replays
from tests.support.box import invoke
from tests.support.budgets import use_time
from tests.support.clock import hours_round_now

PHONE, TABLET, SIBLING, STRANGER = (f"10.0.0.{number}" for number in range(1, 5))


@pytest.fixture
def home(tmp_path):
    def run(command):
        result = invoke(tmp_path, *command.split())
        assert result.exit_code == 0, result.output
        return result.stdout

    def policy():
        with closing(open_settings(tmp_path)) as db:
            return load_policy(db)

    for name in ("Sam", "Kim"):
        run(f"profile add {name} --preset teen")
    for address, name in ((PHONE, "Sam"), (TABLET, "Sam"), (SIBLING, "Kim")):
        run(f"device set {address} --profile {name}")
    return SimpleNamespace(
        run=run,
        policy=policy,
        use=lambda *arguments: use_time(tmp_path, "Sam", *arguments),
        explain=lambda device, host: json.loads(run(f"explain {device} {host} --json")),
        is_refused=lambda device, host: '"refuse"' in run(f"explain {device} {host} --json"),
    )


def test_a_budget_is_shared_by_a_persons_devices_and_by_nobody_else(home):
    assert "2 hours every day" in home.run("profile budget Sam 2h")
    home.use(100)
    assert home.explain(TABLET, "news.test")["time_left"] == "20 minutes left today"
    home.use(20)
    assert home.explain(PHONE, "news.test")["reason"] == "today's time for the internet is used up"
    assert home.is_refused(TABLET, "news.test")
    assert not home.is_refused(SIBLING, "news.test") and not home.is_refused(PHONE, "hearthgate.home.arpa")
    home.run("rule add allow news.test --profile Sam")
    assert home.is_refused(PHONE, "news.test")
    home.run("profile budget Sam off")
    assert not home.is_refused(PHONE, "news.test")


@pytest.mark.parametrize("subject", ["YouTube", "video"])
def test_a_service_or_a_category_runs_out_alone(home, subject):
    home.run("profile budget Sam 2h")
    home.run(f"profile budget Sam 45m --service {subject}")
    assert f"45 minutes left today for {subject}" in home.explain(PHONE, "youtube.com")["time_left"]
    home.use(45, subject)
    assert home.explain(PHONE, "rr1.googlevideo.com")["reason"] == f"today's time for {subject} is used up"
    assert home.is_refused(PHONE, "netflix.com") is (subject == "video")
    assert not home.is_refused(PHONE, "news.test")


def test_each_weekday_has_its_own_budget(home):
    today = date.today().weekday()
    home.run(f"profile budget Sam 0 --days {DAYS[(today + 2) % 7]}")
    assert not home.is_refused(PHONE, "news.test")
    policy = home.policy()
    causes = [
        admit(policy, policy.devices[1], "a.test", time.time() + days * 86400).cause for days in range(4)
    ]
    assert [cause is Cause.BUDGET for cause in causes] == [False, False, True, False]


@pytest.mark.parametrize("day", [date(2027, 3, 28), date(2027, 10, 31)])
def test_the_day_ends_at_the_households_midnight_even_when_the_clocks_change(home, day):
    home.run("setting set time-zone Europe/London")
    home.run("profile budget Sam 1h")
    london = ZoneInfo("Europe/London")
    policy = replace(home.policy(), ledger=Ledger({Account(day, 1, ONLINE): 3600}))
    just_after_midnight = datetime(day.year, day.month, day.day, 0, 30, tzinfo=london).timestamp()
    ends = datetime.fromtimestamp(
        limit_ends(policy, policy.devices[1], "a.test", just_after_midnight), london
    )
    assert (ends.date().toordinal(), ends.hour, ends.minute) == (day.toordinal() + 1, 0, 0)


@given(st.lists(st.tuples(st.integers(-400, 400), st.integers(1, 600)), min_size=1, max_size=8))
def test_a_clock_that_goes_back_never_gives_time_back(steps):
    ledger, day = Ledger(), date(2027, 1, 4)
    for jump, seconds in steps:
        counted_on = ledger.day_in_force(day)
        used = ledger.used.get(Account(counted_on, 1, ONLINE), 0) + seconds
        ledger = ledger.plus(Ledger({Account(counted_on, 1, ONLINE): seconds}))
        day = date.fromordinal(day.toordinal() + jump)
        if day <= counted_on:
            assert ledger.used_by(1, ONLINE, day) >= used


def test_a_new_mac_is_no_second_budget(home):
    home.run("profile budget Sam 2h")
    assert home.explain(STRANGER, "news.test")["time_left"] == "15 minutes left today"
    home.use(120)
    assert home.is_refused(STRANGER, "news.test")


def test_clearing_the_history_gives_no_time_back(home):
    home.run("profile budget Sam 1h")
    home.use(60)
    home.run("clear-history --yes")
    assert home.is_refused(PHONE, "news.test")


def test_extra_time_adds_to_a_spent_budget_and_can_be_undone(home):
    home.run("profile budget Sam 1h")
    home.use(63)
    assert "30 minutes left today" in home.run("extra-time Sam 30m")
    assert not home.is_refused(TABLET, "news.test")
    (exception,) = json.loads(home.run("exception list --json"))
    home.run(f"exception undo {exception['key']}")
    assert home.is_refused(TABLET, "news.test")


def test_extra_time_for_one_service_adds_to_no_other_budget(home, tmp_path):
    home.run("profile budget Sam 1h")
    home.run("profile budget Sam 0 --service youtube")
    home.run("extra-time Sam 20m --service youtube")
    assert (
        home.explain(PHONE, "youtube.com")["time_left"]
        == "1 hour left today; 20 minutes left today for YouTube"
    )
    assert "no limit on games" in invoke(tmp_path, "extra-time", "Sam", "--category", "games").stderr


def test_extra_time_stays_on_top_of_a_budget_that_changes_until_it_is_ended(home):
    home.run("profile budget Sam 2h")
    home.use(120)
    home.run("extra-time Sam 30m")
    assert "2 hours 30 minutes left today, counting the extra time" in home.run("profile budget Sam 4h")
    assert "no time left" in home.run("profile budget Sam 0")
    home.run("profile budget Sam 2h")
    assert "no time left" in home.run("extra-time Sam --end")


def test_a_service_has_no_more_left_than_the_whole(home):
    home.run("profile budget Sam 1h")
    home.use(50)
    assert "10 minutes left today for YouTube" in home.run("profile budget Sam 45m --service youtube")


def test_a_services_budget_holds_on_a_page_that_stays_open(home):
    home.run("stay-open add school.test")
    home.run("profile budget Sam 0")
    assert not home.is_refused(PHONE, "www.youtube.com --part-of school.test")
    home.run("profile budget Sam 0 --service youtube")
    assert home.is_refused(PHONE, "www.youtube.com --part-of school.test")


def test_what_stays_open_is_neither_counted_nor_cut(home):
    home.run("profile budget Sam 0")
    home.run("stay-open add school.test --profile Sam")
    assert home.explain(PHONE, "school.test")["time_left"] == "this host uses no time"
    assert home.is_refused(PHONE, "news.test") and not home.is_refused(PHONE, "school.test")
    lesson = replays.Replay(0, 600)
    lesson.receive(0, "school.test", 100 * replays.MB, 500)
    assert not replays.count(home.policy(), {1: lesson})


def test_extra_time_at_bedtime_is_not_stopped_by_a_spent_budget(home):
    home.run("profile budget Sam 1h")
    home.run(f"profile schedule Sam bedtime {hours_round_now()}")
    home.use(60)
    assert home.explain(PHONE, "news.test")["reason"] == "it is bedtime"
    home.run("extra-time Sam 30m")
    assert not home.is_refused(PHONE, "news.test")


def test_resuming_says_that_the_time_is_still_used_up(home):
    home.run("profile budget Sam 1h")
    home.use(60)
    home.run("pause Sam")
    assert "out of time until 00:00 tomorrow" in home.run("resume Sam")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("Sam soon", "not a length of time"),
        ("Sam 2", "Write 2h or 2m"),
        ("Sam 25h", "longer than 24 hours"),
        ("Sam 1h --service yootube", "no service or category 'yootube'"),
        ("Sam 1h --days funday", "not a day"),
        ("Nobody 1h", "Nobody"),
        ("Alex 1h", "not filtered"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(home, tmp_path, arguments, message):
    home.run("profile add Alex --preset adult")
    result = invoke(tmp_path, "profile", "budget", *arguments.split())
    assert result.exit_code and message in result.stderr
    assert not any(profile.budgets for profile in home.policy().profiles.values())


def test_no_service_hides_a_category_of_the_same_name():
    for kind, names in ((SubjectKind.SERVICE, SERVICES), (SubjectKind.CATEGORY, SITE_CATEGORIES)):
        assert [name for name in names if find_subject(name) != Subject(kind, name)] == []


def test_a_pause_takes_back_no_time_that_was_added(home):
    home.run("profile budget Sam 1h")
    home.use(60)
    home.run("extra-time Sam 30m")
    home.run("pause Sam")
    home.run("resume Sam")
    assert home.explain(PHONE, "news.test")["time_left"] == "30 minutes left today"
