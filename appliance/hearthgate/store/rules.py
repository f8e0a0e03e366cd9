"""The parents' rules about domains."""

from sqlite_utils import Database

from hearthgate.errors import UserError
from hearthgate.policy.household import RuleKind
from hearthgate.policy.names import domain_from_input
from hearthgate.store.database import change


def add_rule(db: Database, kind: RuleKind, site: str) -> str:
    domain = domain_from_input(site)
    with change(db):
        db.execute("DELETE FROM rules WHERE domain = ?", [domain])
        db.execute("INSERT INTO rules (kind, domain) VALUES (?, ?)", [kind, domain])
    return domain


def remove_rules(db: Database, site: str) -> None:
    domain = domain_from_input(site)
    with change(db):
        if not db.execute("DELETE FROM rules WHERE domain = ?", [domain]).rowcount:
            raise UserError(f"There is no rule for {domain}. `hearthgate rule list` shows them all.")
