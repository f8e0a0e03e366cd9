"""Reading the settings into a `Policy`."""

from collections import defaultdict

from sqlite_utils import Database

from hearthgate.policy.household import Device, Mode, Policy, Rule, RuleKind, Style
from hearthgate.policy.zones import Zone
from hearthgate.store.database import revision


def load_policy(db: Database) -> Policy:
    with db.atomic():
        device_ids = dict(db.execute("SELECT address, device_id FROM addresses ORDER BY rowid"))
        addresses = defaultdict(list)
        for address, device_id in device_ids.items():
            addresses[device_id].append(address)
        devices = {
            row["id"]: Device(
                id=row["id"],
                name=row["name"],
                addresses=tuple(addresses[row["id"]]),
                mode=Mode(row["mode"]),
                fixed_zone=None if row["zone"] in (None, "auto") else Zone(row["zone"]),
                floor=Zone(row["floor"] or Zone.TRUSTED),
                style=Style(row["style"] or Style.BADGE),
                review_until=row["review_until"],
            )
            for row in db.table("devices").rows
        }
        rules: dict[str, tuple[Rule, ...]] = {}
        for row in db.table("rules").rows:
            rule = Rule(row["id"], RuleKind(row["kind"]), row["domain"])
            rules[rule.domain] = (*rules.get(rule.domain, ()), rule)
        return Policy(revision(db), devices, device_ids, rules)
