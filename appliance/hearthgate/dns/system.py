"""What the operating system says about names."""

from collections import defaultdict

from cachetools.func import ttl_cache

from hearthgate.config import Upstream
from hearthgate.policy.domains import canonical_ip
from hearthgate.system.lan import own_addresses, read_words, system_nameservers

RECHECK_SECONDS = 10


@ttl_cache(ttl=RECHECK_SECONDS)
def system_upstreams(own_port: int, listen: str) -> list[Upstream]:
    """The system's servers, less the box's own, which would only ask itself."""
    ours = {"127.0.0.1", "::1", *own_addresses()} if listen in ("0.0.0.0", "::") else {listen}
    servers = system_nameservers()
    return [Upstream("udp", each, 53) for each in servers if own_port != 53 or canonical_ip(each) not in ours]


@ttl_cache(ttl=RECHECK_SECONDS)
def hosts_file() -> dict[str, list[str]]:
    hosts = defaultdict(list)
    for address, *names in read_words("/etc/hosts"):
        for name in names:
            hosts[name.lower()].append(address)
    return {"localhost": ["127.0.0.1", "::1"]} | hosts
