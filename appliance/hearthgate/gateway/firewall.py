"""The one nftables table that Hearthgate owns. docs/network.md says what it does to each kind of traffic.

    divert        sends the LAN's DNS to the DNS service, and its TCP to the proxy
    forward       decides on the rest: unfiltered devices pass, and filter bypasses are rejected
    input         keeps the box's services from every interface but the LAN
    masquerading  rewrites what is forwarded to come from the box, so that the replies return through it

Devices are told apart by MAC. One that is in neither set is filtered, so an unknown device is too.
"""

from collections.abc import Sequence
from typing import NamedTuple

from hearthgate.policy.mac_sets import MacSets
from hearthgate.policy.network import Network

TABLE = "inet hearthgate"
# Declaring the table first lets the deletion succeed when there is none.
REMOVE_TABLE = f"table {TABLE}\ndelete table {TABLE}\n"

DNS_PORT = 53
DOT_PORT = 853
PROXY_PORT = 8080
# The services listen on these, either on the box or by the defaults of `hearthgate serve`.
SERVICE_PORTS = (DNS_PORT, 80, 443, 5300, PROXY_PORT, 8081)
# These UDP ports carry plain DNS, QUIC (80, 443 and 8443) and DNS over QUIC (784, 853 and 8853).
BYPASS_UDP_PORTS = (53, 80, 443, 784, 853, 8443, 8853)


class FilterStatus(NamedTuple):
    """Whether the DNS service and the proxy are up, and the ports on which they listen or are expected."""

    dns_port: int
    proxy_port: int
    dns_up: bool
    proxy_up: bool


def nftables_script(
    network: Network, mac_sets: MacSets, status: FilterStatus, *, fallback_dns: str | None, fail_open: bool
) -> str:
    """Return a script that replaces the table. `nft` loads it in one transaction, so there is no gap.

    `fallback_dns` answers unfiltered devices whenever nothing listens on the box's port 53. With `fail_open`,
    every device that is not cut off counts as unfiltered while a service is down.
    """
    box = network.address.ip
    subnet = network.address.network
    lan = f'"{network.lan}"'
    all_up = status.dns_up and status.proxy_up
    service_ports = _set(sorted({*SERVICE_PORTS, status.dns_port, status.proxy_port}))

    is_unfiltered = "ether saddr != @cut_off" if fail_open and not all_up else "ether saddr @unfiltered"
    is_dns = f"meta l4proto {{ tcp, udp }} th dport {DNS_PORT}"
    # In the `divert` chain below, `socket transparent 0` returns early while a socket listens on port 53. So
    # `fallback`, which comes next, takes over the moment that the DNS service dies, without the one-shot.
    if status.dns_up and status.dns_port != DNS_PORT:
        # Nothing listens on port 53 although the service is up, so a fallback would take its queries.
        fallback = ""
    elif fallback_dns:
        fallback = f"{is_unfiltered} ip daddr {box} {is_dns} dnat ip to {fallback_dns}"
    else:
        fallback = "# No other DNS server is known."

    return f"""{REMOVE_TABLE}table {TABLE} {{
    set unfiltered {{ type ether_addr; {_elements(mac_sets.unfiltered)}}}
    set cut_off {{ type ether_addr; {_elements(mac_sets.cut_off)}}}

    chain divert {{
        type nat hook prerouting priority dstnat
        iifname != {lan} return
        meta nfproto ipv6 return
        ip daddr {box} {is_dns} socket transparent 0 return
        {fallback}
        {is_unfiltered} ip daddr != {box} return
        {is_dns} dnat ip to {box}:{status.dns_port}
        fib daddr type != unicast return
        tcp dport {DOT_PORT} return
        # Web traffic can be on any port. The proxy relays whatever is not.
        meta l4proto tcp dnat ip to {box}:{status.proxy_port}
    }}

    chain forward {{
        type filter hook forward priority filter
        iifname != {lan} oifname != {lan} return
        meta nfproto ipv6 reject with icmpx admin-prohibited
        # No rule accepts a device's established flows, so a pause or a new mode cuts them too.
        ct direction reply ip daddr {subnet} ip saddr != {subnet} accept
        iifname != {lan} drop
        {is_unfiltered} accept
        ct direction reply ct status dnat accept
        meta l4proto tcp reject with tcp reset
        ether saddr @cut_off reject
        udp dport {_set(BYPASS_UDP_PORTS)} reject
        {"accept" if all_up else "reject"}
    }}

    chain input {{
        type filter hook input priority filter
        iifname {{ "lo", {lan} }} return
        ct state established,related return
        meta l4proto {{ tcp, udp }} th dport {service_ports} drop
    }}

    chain masquerading {{
        type nat hook postrouting priority srcnat
        iifname {lan} meta nfproto ipv4 masquerade
    }}
}}
"""


def _set(values: Sequence[object]) -> str:
    return f"{{ {', '.join(map(str, values))} }}"


def _elements(macs: Sequence[str]) -> str:
    """Return the clause that fills a named set. nftables has no syntax for an empty clause."""
    return f"elements = {_set(macs)}; " if macs else ""
