"""Importing a module declares its routes."""

from hearthgate_admin.views import (
    activity,
    api,
    devices,
    home,
    learn,
    network,
    profiles,
    review,
    rules,
    settings,
    setup,
    sign_in,
    sites,
)

__all__ = [
    "activity",
    "api",
    "devices",
    "home",
    "learn",
    "network",
    "profiles",
    "review",
    "rules",
    "settings",
    "setup",
    "sign_in",
    "sites",
]
