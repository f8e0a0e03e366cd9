"""A new address may be any child's, so it must gain nothing that some child lacks."""

import pytest

from hearthgate.policy.decisions import Action
from hearthgate.policy.forwarding import forwarding
from hearthgate.store.household.devices import name_from_lease, observe_device
from hearthgate.store.household.snapshot import load_policy
from tests.policy.family import SAM, STRANGER, decide


def test_a_list_that_exempts_nothing_for_a_child_exempts_nothing_for_a_new_address(run, db, tmp_path):
    (tmp_path / "banks.txt").write_text("bank.test\n")
    run(f"list add {tmp_path / 'banks.txt'} --never-intercept")
    observe_device(db, STRANGER, None)
    assert decide(db, STRANGER, "bank.test").action is Action.TUNNEL
    run("list switch banks.txt off --profile Sam")
    for address in (SAM, STRANGER):
        assert decide(db, address, "bank.test").action is Action.INTERCEPT


@pytest.mark.parametrize(
    ("client", "action"),
    [("~Sam", Action.REFUSE), ("work-laptop", Action.REFUSE), (STRANGER, Action.INTERCEPT)],
)
def test_a_new_address_is_let_in_only_by_an_allow_that_names_it(run, db, client, action):
    run("rule add block videos.test")
    run(f"rule add allow ||www.videos.test^$client={client}")
    name_from_lease(db, STRANGER, "02:00:00:00:00:03", "work-laptop")
    assert decide(db, SAM, "www.videos.test").action is Action.REFUSE
    assert decide(db, STRANGER, "www.videos.test").action is action


def test_a_new_address_gets_the_rewrite_that_spares_only_an_adult(run, db):
    run("rule add block ||videos.test^$dnsrewrite=tame.test,client=~Alex")
    observe_device(db, STRANGER, None)
    assert decide(db, STRANGER, "videos.test").server == "tame.test"


def test_a_budget_for_new_devices_is_counted_once_they_are_admitted(run, db):
    observe_device(db, STRANGER, None)
    run(f"device set {STRANGER} --mode pictures")
    run("profile budget 'New devices' 1h")
    policy = load_policy(db)
    assert policy.device_ids[STRANGER] in forwarding(policy, 0).metered
