"""How one run of the services is set up. What the parents choose is in the store."""

import os
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network
from pathlib import Path


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True, slots=True)
class Config:
    state_dir: Path
    listen: str
    proxy_port: int
    workers: int
    upstream_ca: Path | None = None
    home_networks: tuple[IPv4Network | IPv6Network, ...] = ()
    """Served as well as the private ranges."""
    demo: bool = False
