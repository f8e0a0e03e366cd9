"""Where adults' blocks, patterns and local names meet held devices, the log, backups and the firewall."""

import asyncio
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from hearthgate.dns.wire import NS
from hearthgate.gateway import apply
from hearthgate.maintenance.backup import make_backup, restore_backup
from hearthgate.operations.adults import blocked_titles
from hearthgate.operations.allowances import all_allowances, undo_allowance
from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import Action
from hearthgate.store.activity.kinds import ActivityKind
from hearthgate.store.activity.sign_log import SignLog
from hearthgate.store.activity.writer import ActivityLog
from hearthgate.store.database import open_activity, open_settings
from hearthgate.store.household.devices import observe_device
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.live import LiveHousehold
from tests.policy.family import ALEX, SAM, STRANGER, decide


def test_a_new_address_escapes_no_pattern_or_rewrite_of_a_childs(run, db):
    run("rule add allow x.ads.test")
    run("rule add block *.ads.* --profile Sam")
    run("rule add block ||videos.test^$dnsrewrite=tame.test --profile Sam")
    observe_device(db, STRANGER, None)
    for address in (SAM, STRANGER):
        assert decide(db, address, "x.ads.test").action is Action.REFUSE
        assert decide(db, address, "videos.test").server == "tame.test"


def test_blocking_a_site_again_lifts_it_for_nobody(run, db):
    run("rule add block a.test --whole-house")
    assert "For the whole house" in run("rule add block a.test")
    assert decide(db, ALEX, "a.test").action is Action.REFUSE


def test_a_removed_list_leaves_nothing_to_switch_off(run, db, tmp_path):
    (tmp_path / "ads").write_text("a.test")
    run(f"list add {tmp_path / 'ads'} --whole-house")
    run("list remove ads")
    assert load_policy(db).no_profile.when_unfiltered is None


def test_what_is_said_of_an_unfiltered_device_is_true(run, db):
    run("rule add block a.test --whole-house")
    run("rule add block b.test --whole-house")
    run("rule add allow b.test --profile Alex")
    assert run(f"device set {SAM} --mode unfiltered").count("nothing is filtered except") == 2
    policy = load_policy(db)
    titles = {profile.name: blocked_titles(db, policy, profile) for profile in policy.profiles.values()}
    assert titles == {"Sam": ["a.test", "b.test"], "Alex": ["a.test"]}


@pytest.mark.parametrize("change", ["device list", f"device forget {ALEX}", f"device merge {ALEX} laptop"])
def test_an_adults_last_names_reach_no_log_or_alert(run, db, tmp_path, change):
    run("device set 10.0.0.4 --name laptop --profile Alex")
    run("category set block adult --whole-house")
    run("notify add json://127.0.0.1:9")
    household = LiveHousehold(tmp_path, SimpleNamespace(macs={}))
    activity = ActivityLog(tmp_path, lambda: 7)
    activity.is_logged = household.is_logged
    signs = SignLog(household)
    activity.listeners.append(signs.add_batch)
    refusal = decide(db, ALEX, "pornhub.com")
    for address, host in ((SAM, "child.test"), (ALEX, "adult.test")):
        activity.record(household.policy.device_ids[address], ActivityKind.LOOKUP, host, refusal)
    run(change)
    asyncio.run(household.refresh())
    asyncio.run(activity.flush())
    assert [sign.site for sign in signs.since("0")] == ["child.test"]
    with closing(open_activity(tmp_path)) as log:
        assert log.execute("SELECT host FROM activity").fetchall() == [("child.test",)]


def test_a_backup_brings_back_blocks_names_and_addresses(run, db, tmp_path):
    run("category set block ads --whole-house")
    run("rule add block *.ads.* --profile Alex")
    run("dns record add nas.lan 10.0.0.8")
    run("dns forward add corp 10.0.0.9")
    run("dhcp range 10.0.0.50 10.0.0.99")
    run("dhcp fixed add 02:00:00:00:00:01 10.0.0.20")
    other = tmp_path / "other"
    other.mkdir()
    restore_backup(other, make_backup(db, "a long passphrase"), "a long passphrase")
    with closing(open_settings(other)) as restored:
        before, after = load_policy(db), load_policy(restored)
        assert (after.local, after.dhcp) == (before.local, before.dhcp)
        for host in ("criteo.com", "x.ads.test"):
            assert decide(restored, ALEX, host).action is Action.REFUSE


def test_while_dns_is_down_an_upstream_at_home_is_preferred(run, db, tmp_path, monkeypatch):
    monkeypatch.setattr(apply, "is_on_link", "10.0.0.254".__eq__)
    run("setting set upstream-dns 192.0.2.9 10.0.0.254")
    run("network set inline")
    assert "dnat ip to 10.0.0.254" in apply.make_plan(db, tmp_path).firewall


@pytest.mark.parametrize("length", ["", "--for 5m"])
def test_a_block_for_everyone_does_not_cut_short_the_houses(run, db, length):
    run("rule add block ads.test --whole-house --for 1h")
    run(f"rule add block ads.test {length}")
    assert decide(db, ALEX, "ads.test").action is Action.REFUSE


def test_the_root_zone_is_not_taken_for_the_homes_name(run, db):
    run("pause Sam")
    policy = load_policy(db)
    device = policy.devices[policy.device_ids[SAM]]
    assert admit(policy, device, "", time.time(), NS).action is Action.REFUSE


# Each is a block, the exception that takes its place, and a host that the two decide on.
EXCEPTIONS = [
    ("rule add block news.test", "rule add allow news.test", "news.test"),
    ("service set block roblox", "service set exempt roblox", "roblox.com"),
    ("category set block adult", "category set allow adult", "pornhub.com"),
]


@pytest.mark.parametrize(("block", "exception", "host"), EXCEPTIONS)
@pytest.mark.parametrize(("reach", "for_adult"), [("--whole-house", Action.REFUSE), ("", Action.PASS)])
def test_undo_brings_a_block_back_as_far_as_it_reached(run, db, block, exception, host, reach, for_adult):
    before = {each.key for each in all_allowances(db, load_policy(db))}
    run(f"{block} {reach}")
    run(exception)
    assert decide(db, ALEX, host).action is Action.PASS
    (key,) = {each.key for each in all_allowances(db, load_policy(db))} - before
    undo_allowance(db, key)
    assert decide(db, SAM, host).action is Action.REFUSE
    assert decide(db, ALEX, host).action is for_adult


@pytest.mark.parametrize(("block", "exception", "host"), EXCEPTIONS)
def test_a_block_for_everyone_does_not_revive_one_that_the_house_once_had(run, db, block, exception, host):
    run(f"{block} --whole-house")
    run(exception)
    run(block)
    assert decide(db, SAM, host).action is Action.REFUSE
    assert decide(db, ALEX, host).action is Action.PASS
