"""Whether a version protects the household as well as the last one did.

The services check themselves, and `status --json` reports it. Only a pass counts: a version that crashes,
hangs or answers nonsense has failed. The judge itself is the code that ran before the switch.
"""

import json
import time
from pathlib import Path
from typing import Any

from hearthgate.updates.commands import QUESTION_SECONDS, UpdateError, run, run_hearthgate
from hearthgate.updates.layout import Layout
from hearthgate.updates.system_files import systemctl

PAUSE_SECONDS = 5.0
# Patience is counted in looks, and not in seconds, so that a slow box gets longer.
MAX_LOOKS = 60
MAX_FAILED_LOOKS = 15
MAX_BASELINE_LOOKS = 6
# A version that passes and then crashes must not be kept.
STEADY_LOOKS = 3

Verdicts = dict[str, str]
"""How each service and check stands, in the words of `status --json`."""

_PASSED = "passed"
_FAILED = "failed"
_UNCHECKED = "not checked"
_GOOD = (_PASSED, "not needed")
_SERVICES = ("dns", "proxy", "admin")
# The clock and "in use" say nothing about a version, so they are not here.
_PROBLEMS = {
    "dns": "Its name filter did not run.",
    "proxy": "Its picture filter did not run.",
    "admin": "Its admin site did not run.",
    "pictures": "It did not filter pictures as it should.",
    "lists": "It did not block the sites on the block lists.",
    "firewall": "Its firewall was not in place.",
    "upstream": "It could not find sites on the internet.",
}


def look(layout: Layout, version: Path) -> Verdicts:
    """Return the verdicts of the running services. There are none if the version cannot give them."""
    try:
        report: Any = json.loads(run_hearthgate(layout, version, "status", "--json", problem=""))
        admin = systemctl("show", "--value", "-p", "ActiveState", "hearthgate-admin.service").strip()
        running = {"dns": report["dns"], "proxy": report["proxy"], "admin": admin == "active"}
        services = {name: _PASSED if is_up is True else _FAILED for name, is_up in running.items()}
        return {**report.get("checks", {}), **services}
    except (UpdateError, ValueError, LookupError, TypeError):
        return {}


def blocks_its_test_card(layout: Layout) -> bool:
    """Whether the model sees anything. The proxy's check cannot tell, since it must suit any model."""
    cards = layout.current.glob("lib/*/site-packages/hearthgate_models/cards/explicit.*")
    try:
        scan = run_hearthgate(layout, layout.current, "scan", "--json", *cards, problem="")
        return bool(json.loads(scan)["blocked_in"])
    except (UpdateError, ValueError, LookupError, TypeError):
        return False


def baseline(layout: Layout) -> Verdicts:
    """Return how the running version stands, giving services that have just started time to check."""
    for _ in range(MAX_BASELINE_LOOKS):
        verdicts = look(layout, layout.current)
        if not any(verdicts.get(name) == _UNCHECKED for name in _PROBLEMS):
            break
        time.sleep(PAUSE_SECONDS)
    return {**verdicts, "model": _PASSED if blocks_its_test_card(layout) else _FAILED}


def shortfalls(before: Verdicts, after: Verdicts, *, is_rollback: bool = False) -> list[str]:
    """Return the services and checks that must pass and do not, the gravest first."""
    required = {*_SERVICES, *(name for name, verdict in before.items() if verdict in _GOOD)}
    if before.get("pictures") != _FAILED:
        required.add("pictures")
    if is_rollback:
        # An earlier version cannot pass a check that it does not have.
        required &= {*_SERVICES, *after}
    return [name for name in _PROBLEMS if name in required and after.get(name) not in _GOOD]


def require_as_good(layout: Layout, before: Verdicts, *, is_rollback: bool) -> None:
    """Watch the version that has just started, and raise `UpdateError` unless it passes steadily."""
    passes = failures = 0
    problem = "It did not keep running."
    for _ in range(MAX_LOOKS):
        after = look(layout, layout.current)
        lacking = shortfalls(before, after, is_rollback=is_rollback)
        if lacking == ["upstream"] and not _has_internet():
            lacking = []
        if lacking:
            passes = 0
            problem = _PROBLEMS[lacking[0]]
            failures += after.get(lacking[0]) != _UNCHECKED
        else:
            passes += 1
        if passes == STEADY_LOOKS:
            if before["model"] == _PASSED and not blocks_its_test_card(layout):
                raise UpdateError("Its picture model let the test picture through.")
            return
        if failures == MAX_FAILED_LOOKS:
            break
        time.sleep(PAUSE_SECONDS)
    raise UpdateError(problem)


def _has_internet() -> bool:
    """Ask the system's own resolver, which goes to the router and not through Hearthgate."""
    try:
        run("getent", "hosts", "example.com", problem="", seconds=QUESTION_SECONDS)
    except UpdateError:
        return False
    return True
