"""`hearthgate explain`: asking the policy the same question that DNS and the proxy ask."""

import json
import time
from typing import TYPE_CHECKING, Any

import click

from hearthgate.cli.common import DEVICE_OR_PROFILE, json_option, settings
from hearthgate.errors import UserError

if TYPE_CHECKING:
    from hearthgate.policy.household import Policy
    from hearthgate.policy.people import Device
    from hearthgate.store.database import Database


@click.command()
@click.argument("reference", metavar="DEVICE", type=DEVICE_OR_PROFILE)
@click.argument("url")
@click.option("--part-of", metavar="PAGE", help="Ask about a picture, script or player on this page.")
@click.option(
    "--type", "record_type", metavar="TYPE", help="Ask about a DNS lookup of this type, such as AAAA."
)
@json_option
def explain(reference: str, url: str, part_of: str | None, record_type: str | None, as_json: bool) -> None:
    """Say what would happen if a device opened an address now, and which setting decides it.

    A person's name in place of DEVICE answers for each of their devices, and makes the JSON a list.

    It asks no DNS server, so a name that is blocked only for where its CNAME leads shows in `log` instead.

    Example: hearthgate explain tablet https://www.reddit.com/
    """
    from hearthgate.policy.domains import canonical_address, domain_from_input
    from hearthgate.policy.patterns import record_type_named
    from hearthgate.store.household.devices import lookup_device
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    host = domain_from_input(url)
    page = domain_from_input(part_of) if part_of else None
    device_id = lookup_device(db, reference)
    policy = load_policy(db)
    is_person = device_id is None and not canonical_address(reference)
    if is_person:
        devices = _devices_of(db, policy, reference)
    else:
        devices = [policy.newcomer if device_id is None else policy.devices[device_id]]
    lookup = record_type_named(record_type) if record_type else None
    reports = [_report(db, policy, device, host, page, lookup) for device in devices]
    if as_json:
        click.echo(json.dumps(reports if is_person else reports[0], indent=2))
    else:
        click.echo("\n\n".join(map(_as_text, reports)))


def _devices_of(db: "Database", policy: "Policy", name: str) -> list["Device"]:
    """Return a person's devices, or one that stands for their first if they have none."""
    from hearthgate.policy.people import Device
    from hearthgate.store.household.profiles import find_profile, profile_exists

    if not profile_exists(db, name.strip()):
        raise UserError(
            f"There is no device or person {name!r}. `hearthgate device list` and `profile list` show them."
        )
    profile = policy.profiles[find_profile(db, name)]
    owned = policy.devices_of(profile.id)
    first = Device(
        0,
        "none yet",
        profile=profile,
        mode=profile.usual_mode,
        fixed_zone=profile.fixed_zone,
        floor=profile.floor,
    )
    return owned or [first]


def _report(
    db: "Database", policy: "Policy", device: "Device", host: str, page: str | None, record_type: int | None
) -> dict[str, Any]:
    from hearthgate.operations.budgets import time_left_on
    from hearthgate.operations.local_names import name_in_words
    from hearthgate.policy.admission import admit
    from hearthgate.policy.decisions import Action
    from hearthgate.policy.document_refusals import documents_note
    from hearthgate.policy.local_admission import follow_records
    from hearthgate.policy.loosenings import rule_subject
    from hearthgate.policy.new_devices import zone_state_of
    from hearthgate.policy.page_parts import admit_part
    from hearthgate.policy.pictures import choose_zone
    from hearthgate.policy.still_open import temporary_allow, why_open
    from hearthgate.policy.time_limits import when_open_again
    from hearthgate.policy.words import how_long
    from hearthgate.store.household.zone_states import load_zone_states

    now = time.time()
    if record_type is None:
        decision = admit_part(policy, device, [host], page, now)
    else:
        decision = admit(policy, device, host, now, record_type)
    if decision.action is not Action.REFUSE:
        decision = follow_records(policy, device, host, decision, now)
    report = {
        "device": device.name,
        "profile": device.profile.name or None,
        "host": host,
        "action": decision.action,
        "reason": decision.reason,
        "rule": decision.label or None,
        "server": decision.server,
    }
    if local_name := name_in_words(policy, host):
        report["local_name"] = local_name
    if rule := temporary_allow(policy, device, host, now):
        ends = how_long(rule.expires, now, policy.time_zone)
        report["temporary_allow"] = f"a parent has allowed {rule_subject(rule)} {ends}"
    if decision.cause.is_time_limit:
        report["ends"] = when_open_again(policy, device, host, now)
    if reasons := why_open(policy, device, host, now):
        report["open_because"] = ", and ".join(reasons)
    elif page and decision.is_opening:
        report["open_because"] = f"it is a part of {page}"
    if decision.action in (Action.INTERCEPT, Action.TUNNEL):
        state = zone_state_of(policy, device, load_zone_states(db))
        choice = choose_zone(policy, device, device.zone(state), [host], now)
        report["zone"] = choice.zone
        report["why_zone"] = choice.cause.label(choice.detail) or device.why_zone(state)
    if note := documents_note(device, decision):
        report["documents"] = note
    if time_left := time_left_on(policy, device, host):
        report["time_left"] = time_left
    return report


def _as_text(report: dict[str, Any]) -> str:
    from hearthgate.policy.decisions import Cause

    if Cause.of_label(report["rule"] or "") is Cause.FILTER_BYPASS:
        # Its label is jargon, but scripts and stored logs depend on it.
        report = report | {"rule": "ways round the filter are blocked"}
    return "\n".join(f"{name.replace('_', ' ')}: {value}" for name, value in report.items() if value)
