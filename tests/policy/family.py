"""The addresses in the household that the fixture `run` sets up."""

import time

from hearthgate.policy.admission import admit
from hearthgate.store.household.snapshot import load_policy

SAM, ALEX, STRANGER = "10.0.0.1", "10.0.0.2", "10.0.0.3"


def decide(db, address, host):
    policy = load_policy(db)
    return admit(policy, policy.devices[policy.device_ids[address]], host, time.time())
