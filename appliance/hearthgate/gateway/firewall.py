"""The one nftables table that Hearthgate owns. docs/network.md says what it does to each kind of traffic.

    divert        sends the LAN's DNS to the DNS service, and its TCP to the proxy
    forward       sends the rest to the chain that is named after the device's `Passage`
    replies       lets the internet answer only a device that may send, and counts its datagrams
    vpn           drops a VPN's handshake, and notes it
    input         keeps the box's services from every interface but the LAN
    proof         lets an unprivileged service feel that the table is loaded
    masquerading  rewrites what is forwarded to come from the box, so that the replies return through it

Devices are told apart by MAC. A reply has no device's MAC yet, so each flow is marked with its device's id.
A device that is away is told by its address instead; `away_rules` has the chains for those.
"""

from collections.abc import Collection, Iterable
from ipaddress import IPv4Address
from typing import NamedTuple

from hearthgate.gateway.away_rules import FROM_AWAY, TO_AWAY, away_chains, hairpin_rule
from hearthgate.gateway.counters import COUNTER_SETS, NOTE_REPLY, NOTE_VPN
from hearthgate.gateway.nft_syntax import anonymous_set, declaration, ipv4_networks, lines
from hearthgate.gateway.proof import PROOF_RULE
from hearthgate.policy.away import BOX_ADDRESS, Away
from hearthgate.policy.forwarding import Forwarding, Passage
from hearthgate.policy.network import Network
from hearthgate.policy.tunnels import IKE, OPENVPN, WIREGUARD, Signature

TABLE = "inet hearthgate"
# Declaring the table first lets the deletion succeed when there is none.
REMOVE_TABLE = f"table {TABLE}\ndelete table {TABLE}\n"

DNS_PORT = 53
DOT_PORT = 853
PROXY_PORT = 8080
# The services listen on these, either on the box or by the defaults of `hearthgate serve`.
USUAL_PORTS = (DNS_PORT, 80, 443, 5300, PROXY_PORT, 8081)
# These UDP ports carry plain DNS, QUIC (80, 443 and 8443) and DNS over QUIC (784, 853 and 8853).
BYPASS_UDP_PORTS = (53, 80, 443, 784, 853, 8443, 8853)

_UDP_HEADER_BYTES = 8
_NTP_PORT = 123
# A plain NTP message has this length (RFC 5905, 7.3). A tunnel on the same port has others.
_IS_NTP_SIZED = f"udp length {_UDP_HEADER_BYTES + 48}"
# No device has this id, so it marks the flows of a MAC that the box does not know.
_UNKNOWN_MARK = 0
_SHUT_OUT = (Passage.CHOSEN_ONLY, Passage.CUT_OFF)


class FilterStatus(NamedTuple):
    """Whether the DNS service and the proxy are up, and the ports on which they listen or are expected."""

    dns_port: int
    proxy_port: int
    dns_up: bool
    proxy_up: bool
    listening: Collection[int]
    """Every port that a service listens on."""


class _AwayRules(NamedTuple):
    """What the table gains while a device has a key: rules for its own chains, and further chains."""

    divert: str = ""
    hairpin: str = ""
    forward: str = ""
    input: str = ""
    masquerading: str = ""
    chains: str = ""


def nftables_script(
    network: Network,
    forwarding: Forwarding,
    status: FilterStatus,
    *,
    fallback_dns: str | None,
    fail_open: bool,
    away: Away | None = None,
) -> str:
    """Return a script that replaces the table. `nft` loads it in one transaction, so there is no gap.

    `fallback_dns` answers unfiltered devices whenever nothing listens on the box's port 53. While a service
    is down, filtered devices are cut off, or with `fail_open` are unfiltered. Without `away`, the table has
    no rules for tunnels.
    """
    subnet = network.address.network
    lan = f'"{network.lan}"'
    service_ports = anonymous_set(sorted({*USUAL_PORTS, *status.listening}))
    if not (status.dns_up and status.proxy_up):
        forwarding = _while_down(forwarding, Passage.UNFILTERED if fail_open else Passage.CUT_OFF)

    is_unfiltered = "ether saddr @unfiltered"
    if forwarding.unknown is Passage.UNFILTERED:
        is_unfiltered = "ether saddr != @cut_off"
    for_away = _away_rules(network, away, forwarding, status, fallback_dns) if away else _AwayRules()
    to_relays = _calls(forwarding, "ip daddr", "udp dport")
    from_relays = _calls(forwarding, "ip saddr", "udp sport")

    return f"""{REMOVE_TABLE}table {TABLE} {{
    {lines(_declarations(forwarding), depth=1)}

    chain divert {{
        type nat hook prerouting priority dstnat
        meta nfproto ipv6 return
        {for_away.divert}
        iifname != {lan} return
        {for_away.hairpin}
        {lines(_diverting(network.address.ip, is_unfiltered, status, fallback_dns))}
    }}

    chain forward {{
        type filter hook forward priority filter
        {for_away.forward}
        iifname != {lan} oifname != {lan} return
        meta nfproto ipv6 reject with icmpx admin-prohibited
        # No rule accepts a flow for being established, so a pause or a new mode cuts those too.
        ct direction reply ip daddr {subnet} ip saddr != {subnet} goto replies
        iifname != {lan} drop
        ct direction reply ct status dnat accept
        ct direction original ct mark set {_UNKNOWN_MARK}
        ct direction original ct mark set ether saddr map @device_ids
        ct direction original ct mark . ip daddr @closed_servers reject
        {lines(f"ether saddr @{passage} goto {passage}" for passage in Passage)}
        goto {forwarding.unknown}
    }}

    chain replies {{
        ct mark . ip saddr @closed_servers drop
        ct mark @online ct mark @metered meta l4proto udp ip saddr != @calling_gateways {NOTE_REPLY}
        ct mark @online accept
        ct mark @told_the_time udp sport {_NTP_PORT} {_IS_NTP_SIZED} accept
        {lines(f"{match} accept" for match in from_relays)}
        drop
    }}

    chain {Passage.UNFILTERED} {{
        accept
    }}

    chain {Passage.FILTERED} {{
        meta l4proto tcp reject with tcp reset
        udp dport {anonymous_set(BYPASS_UDP_PORTS)} reject
        accept
    }}

    chain {Passage.WITHOUT_VPNS} {{
        ether saddr . ip daddr @allowed_addresses goto {Passage.FILTERED}
        {lines(f"{_match(signature)} goto vpn" for signature in WIREGUARD + OPENVPN)}
        # A phone tries again until its carrier's address is here. An ICMP error might make it give up.
        ip daddr @calling_gateways goto {Passage.FILTERED}
        {lines(f"{_match(signature)} drop" for signature in IKE)}
        goto {Passage.FILTERED}
    }}

    chain vpn {{
        {NOTE_VPN}
        drop
    }}

    chain {Passage.CHOSEN_ONLY} {{
        udp dport {_NTP_PORT} {_IS_NTP_SIZED} accept
        goto {Passage.CUT_OFF}
    }}

    chain {Passage.CUT_OFF} {{
        {lines(f"{match} goto {Passage.WITHOUT_VPNS}" for match in to_relays)}
        meta l4proto tcp reject with tcp reset
        reject
    }}

    chain input {{
        type filter hook input priority filter
        {for_away.input}
        iifname {{ "lo", {lan} }} return
        ct state established,related return
        meta l4proto {{ tcp, udp }} th dport {service_ports} drop
    }}

    chain proof {{
        type filter hook output priority filter
        {PROOF_RULE}
    }}

    chain masquerading {{
        type nat hook postrouting priority srcnat
        iifname {lan} meta nfproto ipv4 masquerade
        {for_away.masquerading}
    }}

    {for_away.chains}
}}
"""


def _diverting(
    box: IPv4Address, is_unfiltered: str, status: FilterStatus, fallback_dns: str | None
) -> Iterable[str]:
    """Yield the rules that send one interface's DNS and TCP to the services, at the box's address on it."""
    is_dns = f"meta l4proto {{ tcp, udp }} th dport {DNS_PORT}"
    # This returns early while a socket listens on port 53. So the fallback, which comes next, takes over the
    # moment that the DNS service dies, without the one-shot.
    yield f"ip daddr {box} {is_dns} socket transparent 0 return"
    # If the service is up on another port, a fallback would take its queries.
    if fallback_dns and not (status.dns_up and status.dns_port != DNS_PORT):
        yield f"{is_unfiltered} ip daddr {box} {is_dns} dnat ip to {fallback_dns}"
    yield f"{is_unfiltered} ip daddr != {box} return"
    yield f"{is_dns} dnat ip to {box}:{status.dns_port}"
    yield "fib daddr type != unicast return"
    yield f"tcp dport {DOT_PORT} return"
    # Web traffic can be on any port. The proxy relays whatever is not.
    yield f"meta l4proto tcp dnat ip to {box}:{status.proxy_port}"


def _away_rules(
    network: Network, away: Away, forwarding: Forwarding, status: FilterStatus, fallback_dns: str | None
) -> _AwayRules:
    diverting = _diverting(BOX_ADDRESS.ip, f"ip saddr @away_{Passage.UNFILTERED}", status, fallback_dns)
    ports = (status.dns_port, status.proxy_port, *status.listening)
    return _AwayRules(
        divert=lines(f"{FROM_AWAY} {rule}" for rule in diverting),
        hairpin=hairpin_rule(network, away),
        forward=lines([f"{FROM_AWAY} goto from_away", f"{TO_AWAY} goto to_away"]),
        input=lines([f"{FROM_AWAY} goto away_input", f"udp dport {away.port:d} accept"]),
        masquerading=f"{FROM_AWAY} meta nfproto ipv4 masquerade",
        chains=away_chains(network, away, forwarding, ports),
    )


def _while_down(forwarding: Forwarding, instead: Passage) -> Forwarding:
    """Give another passage to the devices that depend on the services."""

    def changed(passage: Passage) -> Passage:
        return passage if passage in (Passage.UNFILTERED, Passage.CUT_OFF) else instead

    devices = tuple(device._replace(passage=changed(device.passage)) for device in forwarding.devices)
    return forwarding._replace(devices=devices, unknown=changed(forwarding.unknown))


def _declarations(forwarding: Forwarding) -> Iterable[str]:
    """Yield the named sets and the map."""
    devices = forwarding.devices
    for passage in Passage:
        macs = [mac for device in devices if device.passage is passage for mac in device.macs]
        yield declaration(f"set {passage}", "type ether_addr", macs)
    ids = [f"{mac} : {device.id}" for device in devices for mac in device.macs]
    yield declaration("map device_ids", "type ether_addr : mark", ids)
    passages = {device.id: device.passage for device in devices} | {_UNKNOWN_MARK: forwarding.unknown}
    online = [mark for mark, passage in passages.items() if passage not in _SHUT_OUT]
    yield declaration("set online", "type mark", online)
    chosen_only = [mark for mark, passage in passages.items() if passage is Passage.CHOSEN_ONLY]
    yield declaration("set told_the_time", "type mark", chosen_only)
    allowed = [
        f"{mac} . {network}"
        for device in devices
        for network in ipv4_networks(device.allowed_addresses)
        for mac in device.macs
    ]
    yield declaration("set allowed_addresses", "type ether_addr . ipv4_addr; flags interval", allowed)
    gateways = ipv4_networks(forwarding.calling_gateways)
    yield declaration("set calling_gateways", "type ipv4_addr; flags interval", gateways)
    yield declaration("set metered", "type mark", forwarding.metered)
    closed = [
        f"{device_id} . {network.network_address}"
        for device_id, address in forwarding.closed_servers
        for network in ipv4_networks([address])
    ]
    yield declaration("set closed_servers", "type mark . ipv4_addr", closed)
    yield from COUNTER_SETS


def _calls(forwarding: Forwarding, address: str, port: str) -> Iterable[str]:
    """Yield the expressions that match the relays' end of a packet, for each of the open calls."""
    for relays, device_ids in forwarding.calls:
        if networks := ipv4_networks(relays.networks):
            marks, relay_networks, ports = map(anonymous_set, (device_ids, networks, relays.udp))
            yield f"ct mark {marks} {address} {relay_networks} {port} {ports}"


def _match(signature: Signature) -> str:
    """Return the expressions that match a signature in a UDP packet."""
    lengths = signature.lengths
    expressions = [f"udp length {_range(lengths[0] + _UDP_HEADER_BYTES, lengths[-1] + _UDP_HEADER_BYTES)}"]
    for offset, width, low, high in signature.fields:
        expressions.append(f"@th,{8 * (_UDP_HEADER_BYTES + offset)},{8 * width} {_range(low, high)}")
    if not signature.recurs:
        expressions.insert(0, "ct state new")
    return " ".join(expressions)


def _range(low: int, high: int) -> str:
    return str(low) if low == high else f"{low}-{high}"
