"""The root one-shot. It may run at any time, and changes only what differs."""

import time
from pathlib import Path
from typing import NamedTuple

from hearthgate.config import parse_upstream
from hearthgate.control.client import ProxyControl, dns_status
from hearthgate.errors import UserError
from hearthgate.gateway.daemons import dnsmasq_conf, hostapd_conf
from hearthgate.gateway.dhcp_probe import other_dhcp_server
from hearthgate.gateway.firewall import REMOVE, Services, firewall
from hearthgate.gateway.links import link_commands, set_up_links, undo_earlier_choice
from hearthgate.gateway.system import attempt, read, run, update
from hearthgate.policy.domains import canonical_ip
from hearthgate.policy.household import Policy
from hearthgate.policy.mac_sets import mac_sets
from hearthgate.policy.network import Network, Topology
from hearthgate.policy.settings import WhenDown
from hearthgate.store.database import Database, state_dir_of
from hearthgate.store.household.network import (
    CONFIRM_SECONDS,
    load_network,
    note_applied,
    note_problem,
    roll_back,
)
from hearthgate.store.household.snapshot import load_policy
from hearthgate.system.lan import is_loopback, system_nameservers

_UNITS = {"dnsmasq.conf": "hearthgate-dhcp.service", "hostapd.conf": "hearthgate-hotspot.service"}


class Plan(NamedTuple):
    network: Network | None
    firewall: str
    commands: list[list[str]]
    files: dict[str, str]


def make_plan(db: Database, folder: Path) -> Plan:
    policy = load_policy(db)
    network = policy.network.checked()
    if network is None:
        return Plan(None, REMOVE, [], {})
    dns = dns_status(state_dir_of(db))
    proxy = ProxyControl(state_dir_of(db)).status()
    services = Services(dns.port if dns else 53, proxy.port if proxy else 8080, bool(dns), bool(proxy))
    fail_open = policy.settings.when_down is WhenDown.ALLOW
    rules = firewall(network, mac_sets(policy, time.time()), services, _spare_dns(policy, network), fail_open)
    files = {"dnsmasq.conf": dnsmasq_conf(network, folder)}
    if network.topology is Topology.HOTSPOT:
        files["hostapd.conf"] = hostapd_conf(network)
    return Plan(network, rules, link_commands(network), files)


def apply_network(db: Database, folder: Path) -> None:
    """Raises `UserError` if the chosen network cannot be had. One that is on trial is then taken back."""
    trial = load_network(db).trial
    if trial and abs(time.time() - trial.since) > CONFIRM_SECONDS:
        roll_back(db, "Nobody confirmed it.")
        trial = None
    try:
        _carry_out(make_plan(db, folder), folder)
    except UserError as error:
        if trial:
            roll_back(db, str(error))
            _carry_out(make_plan(db, folder), folder)
        else:
            note_problem(db, str(error))
        raise
    note_applied(db)


def _carry_out(plan: Plan, folder: Path) -> None:
    """The firewall goes first, so that nothing is ever forwarded without it."""
    network = plan.network
    folder.mkdir(mode=0o755, parents=True, exist_ok=True)
    run(["nft", "--check", "--file", "-"], plan.firewall)
    run(["nft", "--file", "-"], plan.firewall)
    undo_earlier_choice(network, folder)
    try:
        if network:
            set_up_links(network, folder)
            is_new = read(folder / "dnsmasq.conf") != plan.files["dnsmasq.conf"]
            if (
                is_new
                and network.topology is not Topology.HOTSPOT
                and (rival := other_dhcp_server(network.lan))
            ):
                raise UserError(f"{rival} already serves DHCP on {network.lan}. Switch its DHCP off first.")
    except UserError:
        _configure_daemons({}, folder)
        raise
    _configure_daemons(plan.files, folder)


def _configure_daemons(files: dict[str, str], folder: Path) -> None:
    for name, unit in _UNITS.items():
        if update(folder / name, files.get(name, "")) and Path("/run/systemd/system").exists():
            attempt("systemctl", "--no-block", "restart" if name in files else "stop", unit)


def _spare_dns(policy: Policy, network: Network) -> str | None:
    chosen = [
        each.host for each in map(parse_upstream, policy.settings.upstream_dns) if each.port in (53, 853)
    ]
    for host in (*chosen, *system_nameservers(), str(network.router)):
        is_ipv4 = canonical_ip(host) and ":" not in host
        if is_ipv4 and not is_loopback(host) and host != str(network.address.ip):
            return host
    return None
