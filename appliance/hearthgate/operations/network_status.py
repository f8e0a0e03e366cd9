"""What has become of the chosen network, and what leaving it would do, in a parent's words."""

import re
import time
from typing import NamedTuple

from hearthgate.control.client import dns_status
from hearthgate.control.messages import Check, fresh_result
from hearthgate.operations.away import devices_with_keys, losses
from hearthgate.operations.outcomes import Note, Outcome
from hearthgate.policy.domains import BOX_DOMAIN
from hearthgate.policy.household import Policy
from hearthgate.policy.network import CONFIRM_SECONDS, Network, NetworkProblem, NetworkStage, Topology
from hearthgate.policy.people import Mode
from hearthgate.policy.words import length_in_words, listed, time_in_words
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.household.snapshot import load_policy

TOPOLOGY_TITLES = {
    Topology.HOTSPOT: "A family Wi-Fi",
    Topology.INLINE: "Between two cables",
    Topology.ONE_ARMED: "Beside the router",
}

_PAGE = "/network"
_TRIAL = length_in_words(CONFIRM_SECONDS // 60)
# This is how `gateway.system.run` reports a program's failure. `network show` prints all of it.
_PROGRAM_FAILURE = re.compile(r"`.*` failed:.*", re.DOTALL)
_AFTER_LEAVING = {
    Topology.HOTSPOT: "The box's own Wi-Fi stops, so the devices on it must join another.",
    Topology.INLINE: "Devices behind the box have no internet until their cable is moved.",
    Topology.ONE_ARMED: "Switch the router's DHCP back on, or the router's devices will lose the internet.",
}


class NetworkStatus(NamedTuple):
    """How far the chosen network has got, with a sentence or two that say so."""

    stage: NetworkStage
    text: str
    taken_back: str | None
    """Why the latest change was rolled back, if it was."""


def network_status(db: Database, policy: Policy) -> NetworkStatus:
    """Read the stored state. A network counts as in use only while the firewall's check finds no fault."""
    state = policy.network
    network = state.checked()
    stage = state.stage
    problem = problem_in_words(state.problem) if state.problem else None
    taken_back = problem if state.was_taken_back else None
    if stage is NetworkStage.IN_USE:
        result = fresh_result(dns_status(state_dir_of(db)), Check.FIREWALL)
        if result and result.fault:
            stage = NetworkStage.FAILED
            problem = f"{result.fault.problem} {result.fault.fix}"

    subject = f"“{TOPOLOGY_TITLES[network.topology]}”" if network else "Taking the box out of the path"
    if stage is NetworkStage.FAILED:
        text = f"{subject} is not working. {problem}"
    elif stage is NetworkStage.APPLYING:
        text = f"{subject} is chosen, but has not been applied yet."
        if state.trial:
            text += f" Once it is, open {BOX_DOMAIN} again and confirm it, within {_TRIAL} of the change."
    elif state.trial:
        ends = time_in_words(state.trial.since + CONFIRM_SECONDS, time.time(), policy.time_zone)
        text = f"{subject} is on trial. Unless you confirm it by {ends}, it is taken back."
    elif network:
        text = f"{subject} is in use. {_who_passes(network)}"
    else:
        text = "Devices do not pass through the box by themselves."
    return NetworkStatus(stage, text, taken_back)


def network_outcome(db: Database) -> Outcome:
    status = network_status(db, load_policy(db))
    return [Note(text, _PAGE) for text in (status.taken_back, status.text) if text]


def problem_in_words(problem: NetworkProblem) -> str:
    return _PROGRAM_FAILURE.sub("The box's system would not accept those settings.", problem.text)


def reach_of_leaving(policy: Policy, wanted: Network | None) -> list[str]:
    """Say what the household loses if `wanted` replaces the chosen network. None takes the box out."""
    network = policy.network.checked()
    if network is None or (wanted and wanted.topology is network.topology):
        return []
    lines = [_AFTER_LEAVING[network.topology]]
    if wanted is None:
        names = [profile.name for profile in policy.profiles.values() if profile.filtered]
        names += [
            device.name
            for device in policy.devices.values()
            if device.mode is not Mode.UNFILTERED and device.profile.name not in names
        ]
        reach = (
            f"For {listed([*names, 'any new device'])}: nothing is filtered, and no bedtime or pause holds, "
            "for good. Only a device that is set by hand to use the box stays filtered."
        )
        lines.insert(0, reach)
        lines += losses(devices_with_keys(policy))
    return lines


def _who_passes(network: Network) -> str:
    match network.topology:
        case Topology.HOTSPOT:
            return f"Devices that join the Wi-Fi “{network.ssid}” pass through the box."
        case Topology.INLINE:
            return f"Devices behind the port {network.lan} pass through the box."
        case Topology.ONE_ARMED:
            return "Devices pass through the box from the next time that they join the network."
