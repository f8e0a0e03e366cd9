"""The names that mean something only inside a home, and so are never sent out of it.

`test` and `example` are reserved too, but name nothing in a home, and a test network's resolver serves them.
"""

import re
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network

from hearthgate.policy.domains import with_superdomains

HOME_ZONE = "home.arpa"
DESIGNATION_ZONE = "resolver.arpa"
"""Devices ask here which encrypted DNS server they should move to."""
REVERSE_ENDINGS = (".in-addr.arpa", ".ip6.arpa")

HOME_NETWORKS = [
    ip_network(network)
    for network in (
        "10.0.0.0/8",
        "172.16.0.0/12",
        "192.168.0.0/16",
        "100.64.0.0/10",  # shared address space (RFC 7793), which private VPNs use too
        "169.254.0.0/16",
        "127.0.0.0/8",
        "fc00::/7",
        "fe80::/10",
        "::1/128",
    )
]
# These are the rest of the ranges whose reverse zones are served locally (RFC 6303, 4).
_UNUSED_NETWORKS = [
    ip_network(network)
    for network in (
        "0.0.0.0/8",
        "192.0.2.0/24",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "255.255.255.255/32",
        "::/128",
        "2001:db8::/32",
    )
]
_REVERSE_BRANCH = re.compile(r"(?:\d+\.){1,3}in-addr\.arpa|(?:[0-9a-f]\.){1,31}ip6\.arpa")
_SERVICE_DISCOVERY = "._dns-sd._udp."


def reverse_zones(network: IPv4Network | IPv6Network) -> list[str]:
    """Return the zones that cover exactly this network. A label holds 8 bits of IPv4, or 4 of IPv6."""
    bits = 8 if network.version == 4 else 4
    prefix = network.prefixlen + -network.prefixlen % bits
    spare_labels = (network.max_prefixlen - prefix) // bits
    pointers = [part.network_address.reverse_pointer for part in network.subnets(new_prefix=prefix)]
    return [pointer.split(".", spare_labels)[-1] for pointer in pointers]


NOBODYS_ZONES = frozenset({"localhost", "invalid", "onion", "alt", DESIGNATION_ZONE})
"""No DNS server has these, not even one at home (RFC 6761, 7686, 9476 and 9462)."""
PRIVATE_ZONES = frozenset(
    {
        *NOBODYS_ZONES,
        HOME_ZONE,  # RFC 8375
        "service.arpa",  # RFC 9665
        # RFC 6762 reserves the first of these, and lists the next six as being in private use.
        *("local", "lan", "home", "internal", "intranet", "private", "corp"),
        # Routers name their devices under these.
        *("localdomain", "fritz.box", "speedport.ip"),
        *(zone for network in HOME_NETWORKS + _UNUSED_NETWORKS for zone in reverse_zones(network)),
    }
)


def is_private_name(name: str) -> bool:
    """Whether a name is in a private zone, is a single label, or asks what services a network offers."""
    if "." not in name:
        return bool(name)
    if _SERVICE_DISCOVERY in name and name.endswith(REVERSE_ENDINGS):  # RFC 6763, 11
        return True
    return not PRIVATE_ZONES.isdisjoint(with_superdomains(name))


def is_home_address(address: str) -> bool:
    ip = ip_address(address)
    return any(ip in network for network in HOME_NETWORKS)


def is_reverse_branch(name: str) -> bool:
    """Whether a name is the start of an address in reverse, so that whole addresses lie under it."""
    return bool(_REVERSE_BRANCH.fullmatch(name))


def address_of_reverse(name: str) -> str | None:
    """Return the address that a reverse name stands for, or None if it is not a whole one."""
    if not name.endswith(REVERSE_ENDINGS):
        return None
    digits = name.split(".")[-3::-1]
    try:
        if name.endswith(".ip6.arpa"):
            address = ip_address(bytes.fromhex("".join(digits)))
        else:
            address = ip_address(".".join(digits))
    except ValueError:
        return None
    return str(address) if address.reverse_pointer == name else None
