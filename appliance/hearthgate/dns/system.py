"""What the operating system says about names."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from cachetools.func import ttl_cache

from hearthgate.config import Upstream
from hearthgate.lan import own_addresses
from hearthgate.policy.names import canonical_ip

RECHECK_SECONDS = 10


@ttl_cache(ttl=RECHECK_SECONDS)
def system_upstreams(own_port: int, listen: str) -> list[Upstream]:
    """The system's servers, less the box's own, which would only ask itself."""
    ours = {"127.0.0.1", "::1", *own_addresses()} if listen in ("0.0.0.0", "::") else {listen}
    servers = [
        words[1] for words in _lines("/etc/resolv.conf") if len(words) > 1 and words[0] == "nameserver"
    ]
    return [Upstream("udp", each, 53) for each in servers if own_port != 53 or canonical_ip(each) not in ours]


@ttl_cache(ttl=RECHECK_SECONDS)
def hosts_file() -> dict[str, list[str]]:
    hosts = defaultdict(list)
    for address, *names in filter(None, _lines("/etc/hosts")):
        for name in names:
            hosts[name.lower()].append(address)
    return {"localhost": ["127.0.0.1", "::1"]} | hosts


def _lines(path: str) -> list[list[str]]:
    with suppress(OSError):
        return [
            line.partition("#")[0].split() for line in Path(path).read_text(errors="replace").splitlines()
        ]
    return []
