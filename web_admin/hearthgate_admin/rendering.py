"""Templates, and the filters that they use. Everything is escaped unless a template says otherwise."""

import time
from datetime import datetime, tzinfo

from jinja2 import Environment, PackageLoader, StrictUndefined

from hearthgate.policy.domains import BOX_DOMAIN

_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60))


def ago(moment: float | None) -> str:
    if not moment:
        return "never"
    for unit, seconds in _UNITS:
        if (count := int((time.time() - moment) // seconds)) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def clock(moment: float, zone: tzinfo | None) -> str:
    then = datetime.fromtimestamp(moment, zone)
    return f"{then:%H:%M}" if then.date() == datetime.now(zone).date() else f"{then.day} {then:%b %H:%M}"


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals["box_name"] = BOX_DOMAIN
_templates.filters |= {
    "ago": ago,
    "clock": clock,
    "thousands": "{:,}".format,
    "sentence": lambda text: text[:1].upper() + text[1:],
}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)
