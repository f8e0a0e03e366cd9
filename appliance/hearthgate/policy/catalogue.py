"""The domains that Hearthgate knows by name, from `catalogue.toml`."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    title: str
    domains: list[str]
    distraction: bool = False


@dataclass(frozen=True, slots=True)
class Known:
    """What is known about one domain."""

    bypass: str | None = None
    never_intercept: str | None = None
    always_intercept: bool = False
    service: Service | None = None


def _load() -> tuple[dict[str, Service], dict[str, Known]]:
    document = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
    services = {name: Service(name, **fields) for name, fields in document["services"].items()}
    facts: dict[str, dict[str, Any]] = {}
    for field, groups in (
        ("bypass", document["filter_bypasses"]),
        ("never_intercept", document["never_intercept"]),
    ):
        for reason, domains in groups.items():
            for domain in domains:
                facts.setdefault(domain, {})[field] = reason
    for domain in document["always_intercept"]["domains"]:
        facts.setdefault(domain, {})["always_intercept"] = True
    for service in services.values():
        for domain in service.domains:
            facts.setdefault(domain, {}).update(service=service, always_intercept=True)
    return services, {domain: Known(**fields) for domain, fields in facts.items()}


SERVICES, KNOWN = _load()
