"""Queues, quiet hours, retries and the weekly summary, with real SQLite and real destinations."""

from datetime import UTC, datetime, time

import pytest

from hearthgate.alerts.outbox import GAP_SECONDS, GATHER_SECONDS, MAX_WAITING, RETRY_SECONDS
from hearthgate.policy.alerts import AlertKind, Delivery
from hearthgate.store.alert_file import alert_file
from hearthgate.store.household.access_requests import add_access_request
from hearthgate.store.household.devices import observe_device, update_device
from hearthgate.store.household.snapshot import load_policy
from tests.alerts.watcher import Watcher
from tests.support.box import invoke
from tests.support.destinations import SECRET, silent_server

NOTE = "pls\r\nBcc: x@evil.test @everyone <!channel> \u202eroblox.com"
HOUR = 3600


@pytest.fixture
def watcher(tmp_path):
    state = tmp_path / "state"
    invoke(state, "setting", "set", "time-zone", "UTC")
    invoke(state, "profile", "add", "Sam", "--preset", "child")
    invoke(state, "device", "set", "127.0.0.2", "--profile", "Sam", "--name", "Tablet")
    with Watcher(state) as running:
        running.only(AlertKind.REQUESTS, AlertKind.DEVICES)
        running.now = datetime(2030, 6, 5, 12, tzinfo=UTC).timestamp()  # a Wednesday
        yield running


def ask(watcher, site="games.test", note=""):
    add_access_request(watcher.db, load_policy(watcher.db).devices[1], site, note)


def test_nothing_is_kept_or_sent_without_a_destination(watcher):
    ask(watcher)
    watcher.run()
    assert not alert_file(watcher.state).exists()


def test_a_request_names_no_site_and_quotes_no_note_by_default(watcher, hook):
    watcher.send_to(hook.url)
    ask(watcher, note=NOTE)
    watcher.step()
    assert "games" not in alert_file(watcher.state).read_text()
    watcher.step(after=GATHER_SECONDS)
    (message,) = hook.messages
    assert message.title == "Hearthgate: A request is waiting"
    assert message.body.startswith("12:00 Sam (Tablet) asks for a blocked site or app.\n")
    assert not any(word in message.body for word in ("games", "roblox", "pls"))


def test_a_request_for_more_of_a_budget_is_not_called_one_for_a_site(watcher, hook):
    watcher.send_to(hook.url)
    invoke(watcher.state, "profile", "budget", "Sam", "0")
    ask(watcher)
    watcher.run()
    (message,) = hook.messages
    assert "Sam (Tablet) asks for more time." in message.body


def test_a_note_stays_on_its_line_and_calls_on_nobody(watcher, hook):
    watcher.send_to(hook.ntfy_url)
    watcher.only(AlertKind.REQUESTS, name_sites=True)
    ask(watcher, note=NOTE)
    watcher.run()
    (message,) = hook.messages
    line = message.body.splitlines()[0]
    assert line.replace("\u2060", "").endswith(
        "asks for games.test. The note says: “pls Bcc: x@evil.test @everyone <!channel> roblox.com”"
    )
    assert "@everyone" not in line and "<!" not in line
    assert "pls" not in f"{message.title} {message.headers}"


def test_a_burst_is_one_message_and_a_flood_pushes_out_no_request(watcher, hook):
    watcher.send_to(hook.url)
    ask(watcher)
    for number in range(MAX_WAITING + 10):
        observe_device(watcher.db, f"127.0.1.{number}", None)
    watcher.step()
    assert len(watcher.waiting()) == MAX_WAITING
    watcher.run()
    (message,) = hook.messages
    assert message.title == f"Hearthgate: A request is waiting, and {MAX_WAITING - 1} more"
    for words in (
        "Sam (Tablet) asks",
        "new device, 127.0.1.59,",
        "And 44 more",
        "11 more alerts could not be kept",
    ):
        assert words in message.body


def test_quiet_hours_hold_alerts_back_and_what_is_settled_meanwhile_is_dropped(watcher, hook):
    watcher.send_to(hook.url)
    watcher.only(AlertKind.REQUESTS, AlertKind.DEVICES, quiet_hours=(time(22), time(7)), name_sites=True)
    watcher.step(after=11 * HOUR)
    ask(watcher, "first.test")
    ask(watcher, "second.test")
    for address in ("127.0.0.3", "127.0.0.4"):
        observe_device(watcher.db, address, None)
    watcher.run()
    invoke(watcher.state, "request", "decline", 1)
    update_device(watcher.db, "127.0.0.3", {"profile": "Sam"})
    update_device(watcher.db, "127.0.0.4", {"name": "Console"})
    watcher.only(AlertKind.REQUESTS, AlertKind.DEVICES, name_sites=False)
    watcher.step(after=8 * HOUR - 2 * GAP_SECONDS)
    assert not hook.messages
    watcher.step(after=GAP_SECONDS)
    (message,) = hook.messages
    assert message.body.count("Wed 23:00") == 2
    assert "A new device, Console," in message.body and ".test" not in message.body


def test_an_unsent_alert_is_tried_less_and_less_often_and_outlasts_a_restart(watcher, hook, caplog):
    watcher.send_to(hook.url, "Mum")
    hook.status = 401
    ask(watcher)
    watcher.run()
    for tries, pause in enumerate(RETRY_SECONDS[:2], 1):
        watcher.restart()
        watcher.step(after=pause - 1)
        assert hook.tries == tries
        watcher.step(after=1)
        assert hook.tries == tries + 1
    status = invoke(watcher.state, "status").output
    assert "Alerts are not reaching Mum. Its server did not accept" in status
    assert "was not sent" in caplog.text
    assert SECRET not in status + caplog.text + alert_file(watcher.state).read_text()

    hook.status = 200
    watcher.step(after=RETRY_SECONDS[2])
    watcher.restart()
    watcher.run()
    assert len(hook.messages) == 1
    assert "not reaching" not in invoke(watcher.state, "status").output


def test_a_hanging_destination_holds_up_no_other(watcher, hook):
    with silent_server(listening=True) as hanging:
        watcher.send_to(hanging.url)
        watcher.send_to(hook.url)
        ask(watcher)
        watcher.step()
        watcher.step(after=GATHER_SECONDS, finish=False)
        for _ in range(20_000):
            watcher.step(finish=False)
            if watcher.destinations()[1].delivery is Delivery.SENT:
                break
        assert [each.delivery for each in watcher.destinations()] == [Delivery.UNTRIED, Delivery.SENT]
        watcher.restart()
    assert len(hook.messages) == len(watcher.waiting()) == 1


def test_clearing_the_history_drops_an_unsent_summary(watcher, hook):
    watcher.send_to(hook.url)
    watcher.only(AlertKind.SUMMARY)
    watcher.step()
    watcher.step(after=7 * 24 * HOUR)
    assert watcher.waiting()
    invoke(watcher.state, "clear-history", "--yes")
    watcher.run()
    assert not hook.messages and not watcher.waiting()


def test_a_held_request_goes_when_quiet_hours_end_despite_a_clearing_and_a_restart(watcher, hook):
    watcher.send_to(hook.url)
    watcher.only(AlertKind.REQUESTS, quiet_hours=(time(11), time(13)), name_sites=True)
    ask(watcher)
    ask(watcher, "www.childline.org.uk", "it is childline")
    watcher.run()
    assert "Waiting requests" in invoke(watcher.state, "clear-history", input="y").output
    watcher.run()
    watcher.restart()
    watcher.run()
    assert not hook.messages
    watcher.step(after=HOUR)
    (message,) = hook.messages
    assert "asks for games.test" in message.body and "asks for a blocked site" in message.body
    assert "childline" not in message.body


def test_alerts_carry_on_if_their_file_is_damaged_and_cannot_be_written(watcher, hook):
    watcher.send_to(hook.url)
    alert_file(watcher.state).write_bytes(b"\xff{")
    watcher.restart()
    alert_file(watcher.state).unlink()
    alert_file(watcher.state).mkdir()
    ask(watcher)
    watcher.run()
    watcher.run()
    alert_file(watcher.state).rmdir()
    assert len(hook.messages) == 1


def test_an_idle_day_writes_nothing(watcher, hook):
    def files():
        paths = [path for path in watcher.state.iterdir() if not path.name.endswith("-shm")]
        return {path.name: (path.stat().st_mtime_ns, path.stat().st_size) for path in paths}

    watcher.send_to(hook.url)
    watcher.only(*set(AlertKind) - {AlertKind.PROTECTION})
    watcher.run()
    before = files()
    for _ in range(96):
        watcher.step(after=HOUR / 4)
    assert files() == before


def test_the_summary_goes_once_on_sunday_evening(watcher, hook):
    watcher.send_to(hook.url)
    watcher.only(AlertKind.SUMMARY)
    watcher.step()
    watcher.step(after=(4 * 24 + 5) * HOUR)
    watcher.run()
    assert not hook.messages
    watcher.step(after=HOUR)
    watcher.restart()
    watcher.run()
    watcher.step(after=24 * HOUR)
    watcher.run()
    (message,) = hook.messages
    assert message.title == "Hearthgate: The week"
    assert message.body.startswith("3 June to 9 June.") and "Sam" in message.body
