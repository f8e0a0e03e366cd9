"""The root one-shot. It is safe to run at any time, and restarts a daemon only if its file has changed."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hearthgate.config import stored_upstreams
from hearthgate.control.client import ProxyControl, dns_status
from hearthgate.control.messages import AwayReport
from hearthgate.errors import UserError
from hearthgate.gateway.away_link import keep_up_link, obstacle, publish, take_down_link
from hearthgate.gateway.counters import save_reading
from hearthgate.gateway.daemons import DNSMASQ_FILE, HOSTAPD_FILE, dnsmasq_conf, dnsmasq_opening, hostapd_conf
from hearthgate.gateway.dhcp_probe import other_dhcp_server
from hearthgate.gateway.firewall import (
    DNS_PORT,
    DOT_PORT,
    PROXY_PORT,
    REMOVE_TABLE,
    TABLE,
    FilterStatus,
    nftables_script,
)
from hearthgate.gateway.links import link_commands, set_up_links, undo_earlier_choice
from hearthgate.gateway.proof import stamp_run
from hearthgate.gateway.system import read_or_empty, run, try_to_run, update_file
from hearthgate.policy.away import Away
from hearthgate.policy.domains import canonical_ip
from hearthgate.policy.forwarding import forwarding
from hearthgate.policy.household import Policy
from hearthgate.policy.network import CONFIRM_SECONDS, Network, Topology
from hearthgate.policy.settings import WhenDown
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.household.network import load_network, note_result, roll_back
from hearthgate.store.household.snapshot import load_policy
from hearthgate.store.noted_ports import noted_ports
from hearthgate.system.lan import is_loopback, is_on_link, system_nameservers

_UNIT_OF_FILE = {DNSMASQ_FILE: "hearthgate-dhcp.service", HOSTAPD_FILE: "hearthgate-hotspot.service"}
# This folder exists only on a system that systemd has booted.
_SYSTEMD_MARKER = Path("/run/systemd/system")


class GatewayPlan(NamedTuple):
    """What the one-shot would load, run and write. `hearthgate network plan` prints it."""

    network: Network | None
    """None takes the box out of the path."""
    firewall: str
    """A script for `nft`."""
    commands: list[list[str]]
    """The commands that set the box's address and route."""
    files: dict[str, str]
    """The daemons' configuration, by file name. A daemon whose file is absent is stopped."""
    away: Away | None = None
    """None means that there is no WireGuard interface."""
    away_problem: str = ""
    """Why there is none, although a device has a key."""


def make_plan(db: Database, folder: Path) -> GatewayPlan:
    """Work out the plan from the settings and from which services are running. This changes nothing."""
    policy = load_policy(db)
    network = policy.network.checked()
    if network is None:
        return GatewayPlan(None, REMOVE_TABLE, [], {})
    away_problem = obstacle() if policy.away.peers else ""
    away = policy.away if policy.away.peers and not away_problem else None
    firewall = nftables_script(
        network,
        forwarding(policy, time.time()),
        _filter_status(state_dir_of(db)),
        fallback_dns=_fallback_dns(policy, network),
        fail_open=policy.settings.when_down is WhenDown.ALLOW,
        away=away,
    )
    files = {DNSMASQ_FILE: dnsmasq_conf(network, policy.dhcp, folder)}
    if network.topology is Topology.HOTSPOT:
        files[HOSTAPD_FILE] = hostapd_conf(network)
    return GatewayPlan(network, firewall, link_commands(network), files, away, away_problem)


def apply_network(db: Database, folder: Path) -> None:
    """Make the system match the chosen network, after rolling back a choice whose trial has run out.

    Raises `UserError` if the network cannot be applied. A choice on trial is then rolled back. For any other
    choice, the problem is stored for the parent to see.
    """
    trial = load_network(db).trial
    # A clock that has jumped back ends the trial too, or else the trial could last for years.
    if trial and abs(time.time() - trial.since) > CONFIRM_SECONDS:
        roll_back(db, trial, "Nobody confirmed it in time.")
    _apply_latest(db, folder)


def _apply_latest(db: Database, folder: Path) -> None:
    state = load_network(db)
    try:
        _carry_out(db, make_plan(db, folder), folder)
    except UserError as error:
        if state.trial:
            roll_back(db, state.trial, str(error))
            _apply_latest(db, folder)
        else:
            note_result(db, state.fields, str(error))
        raise
    note_result(db, state.fields)


def _carry_out(db: Database, plan: GatewayPlan, folder: Path) -> None:
    """Load the firewall first, so that nothing is ever forwarded without it, and start the daemons last."""
    folder.mkdir(mode=0o755, parents=True, exist_ok=True)
    if plan.away is None:
        take_down_link()
        publish(folder, AwayReport(problem=plan.away_problem))
    run(["nft", "--check", "--file", "-"], plan.firewall)
    save_reading(folder, TABLE)
    run(["nft", "--file", "-"], plan.firewall)
    stamp_run(folder)
    if plan.away:
        keep_up_link(db, plan.away, folder)
    undo_earlier_choice(plan.network, folder)
    try:
        if plan.network:
            set_up_links(plan.network, folder)
            # The probe takes seconds, so it runs only when the box is about to serve DHCP afresh.
            if not read_or_empty(folder / DNSMASQ_FILE).startswith(dnsmasq_opening(plan.network, folder)):
                _check_no_other_dhcp(plan.network)
    except UserError:
        _configure_daemons({}, folder)
        raise
    _configure_daemons(plan.files, folder)


def _check_no_other_dhcp(network: Network) -> None:
    if network.topology is Topology.HOTSPOT:  # nothing else serves the box's own Wi-Fi
        return
    if server := other_dhcp_server(network.lan):
        raise UserError(f"{server} already hands out addresses on {network.lan}. Switch its DHCP off first.")


def _configure_daemons(files: dict[str, str], folder: Path) -> None:
    """Restart each daemon whose file has changed, and stop each one whose file has gone."""
    for name, unit in _UNIT_OF_FILE.items():
        has_changed = update_file(folder / name, files.get(name, ""))
        if has_changed and _SYSTEMD_MARKER.exists():
            try_to_run("systemctl", "--no-block", "restart" if name in files else "stop", unit)


def _filter_status(state_dir: Path) -> FilterStatus:
    dns = dns_status(state_dir)
    proxy = ProxyControl(state_dir).status()
    return FilterStatus(
        dns_port=dns.port if dns else DNS_PORT,
        proxy_port=proxy.port if proxy else PROXY_PORT,
        dns_up=dns is not None,
        proxy_up=proxy is not None,
        listening=noted_ports(state_dir),
    )


def _at_home_first(hosts: Iterable[str]) -> list[str]:
    return sorted(hosts, key=lambda host: not (canonical_ip(host) and is_on_link(host)))


def _fallback_dns(policy: Policy, network: Network) -> str | None:
    """Return the IPv4 address of a DNS server other than the box, if one is known.

    The parents' upstreams come first, then the system's, and then the router. The firewall sends plain DNS
    there, on the assumption that a server which offers DoT answers that too.

    Private names go there as well, so an upstream inside the home is preferred. A router that the parents
    did not choose is not, since it may pass every question back to the box.
    """
    upstreams = stored_upstreams(policy.settings.upstream_dns)
    candidates = [upstream.host for upstream in upstreams if upstream.port in (DNS_PORT, DOT_PORT)]
    candidates = _at_home_first(candidates) + _at_home_first(system_nameservers())
    if network.router:
        candidates.append(str(network.router))
    for host in candidates:
        is_ipv4 = canonical_ip(host) and ":" not in host
        if is_ipv4 and not is_loopback(host) and host != str(network.address.ip):
            return host
    return None
