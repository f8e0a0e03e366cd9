"""The root one-shot. It may run at any time, and changes only what differs."""

import json
import shutil
import socket
import subprocess
import time
from ipaddress import ip_interface
from pathlib import Path
from typing import NamedTuple

from sqlite_utils import Database

from hearthgate.config import parse_upstream
from hearthgate.control import ask
from hearthgate.errors import UserError
from hearthgate.files import write_whole
from hearthgate.gateway.daemons import dnsmasq_conf, hostapd_conf
from hearthgate.gateway.dhcp_probe import other_dhcp_server
from hearthgate.gateway.firewall import REMOVE, Services, firewall
from hearthgate.lan import is_loopback, system_nameservers
from hearthgate.policy.household import Policy
from hearthgate.policy.names import canonical_ip
from hearthgate.policy.network import Network, Way, network_of, standings
from hearthgate.store.database import state_dir_of
from hearthgate.store.network import CONFIRM_SECONDS, note_problem, roll_back
from hearthgate.store.snapshot import load_policy

_UNITS = {"dnsmasq.conf": "hearthgate-dhcp.service", "hostapd.conf": "hearthgate-hotspot.service"}
_APPLIED_ADDRESS = "address"


class Plan(NamedTuple):
    network: Network | None
    firewall: str
    commands: list[list[str]]
    files: dict[str, str]


def make_plan(db: Database, folder: Path) -> Plan:
    policy = load_policy(db)
    network = network_of(policy)
    if network is None:
        return Plan(None, REMOVE, [], {})
    dns, proxy = (ask(state_dir_of(db), part, "status") for part in ("dns", "proxy"))
    services = Services(dns["port"] if dns else 53, proxy["port"] if proxy else 8080, bool(dns), bool(proxy))
    fail_open = policy.settings["when-down"] == "allow"
    rules = firewall(
        network, standings(policy, time.time()), services, _spare_dns(policy, network), fail_open
    )
    lan = network.lan
    commands = [
        ["ip", "address", "replace", str(network.address), "dev", lan],
        ["ip", "link", "set", lan, "up"],
        # A redirect would tell devices to use the router directly.
        ["sysctl", "-q", "-w", *(f"net/ipv4/conf/{each}/send_redirects=0" for each in ("all", lan))],
        ["sysctl", "-q", "-w", "net/ipv4/ip_forward=1"],
    ]
    if network.router:
        commands.append(["ip", "route", "replace", "default", "via", str(network.router), "dev", lan])
    files = {"dnsmasq.conf": dnsmasq_conf(network, folder)}
    if network.way is Way.HOTSPOT:
        files["hostapd.conf"] = hostapd_conf(network)
    return Plan(network, rules, commands, files)


def apply_network(db: Database, folder: Path) -> None:
    """Raises `UserError` if the chosen network cannot be had. One that is on trial is then taken back."""
    trial = load_policy(db).settings.get("network-trial")
    if trial and abs(time.time() - trial["since"]) > CONFIRM_SECONDS:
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
    note_problem(db, None)


def _carry_out(plan: Plan, folder: Path) -> None:
    """The firewall goes first, so that nothing is ever forwarded without it."""
    network = plan.network
    folder.mkdir(mode=0o755, parents=True, exist_ok=True)
    _run(["nft", "--check", "--file", "-"], plan.firewall)
    _run(["nft", "--file", "-"], plan.firewall)
    _move_address(network, folder)
    try:
        if network:
            _prepare(network, plan.commands)
            is_new = _read(folder / "dnsmasq.conf") != plan.files["dnsmasq.conf"]
            if is_new and network.way is not Way.HOTSPOT and (rival := other_dhcp_server(network.lan)):
                raise UserError(f"{rival} already serves DHCP on {network.lan}. Switch its DHCP off first.")
    except UserError:
        _configure_daemons({}, folder)
        raise
    _configure_daemons(plan.files, folder)


def _prepare(network: Network, commands: list[list[str]]) -> None:
    present = [name for _, name in socket.if_nameindex()]
    for interface in (network.lan, network.uplink):
        if interface not in present:
            raise UserError(f"There is no interface {interface}. The box has {', '.join(present)}.")
    if network.way is not Way.BESIDE:
        for link in json.loads(_run(["ip", "-json", "-4", "address", "show", "dev", network.uplink])):
            for each in link["addr_info"]:
                if ip_interface(f"{each['local']}/{each['prefixlen']}").network.overlaps(
                    network.address.network
                ):
                    raise UserError(f"The router uses {network.address.network} too. Choose another address.")
        _if_installed("nmcli", "device", "set", network.lan, "managed", "no")
    if network.way is Way.HOTSPOT:
        _if_installed("rfkill", "unblock", "wlan")
    for command in commands:
        _run(command)
    if network.router and not system_nameservers():
        # With the router's DHCP off, nothing else tells the system whom to ask for its time server.
        _if_installed("resolvectl", "dns", network.lan, str(network.router))


def _move_address(network: Network | None, folder: Path) -> None:
    """Take back the address that an earlier choice gave."""
    old, new = _read(folder / _APPLIED_ADDRESS), f"{network.address} dev {network.lan}" if network else ""
    if old != new:
        if old:
            subprocess.run(["ip", "address", "delete", *old.split()], capture_output=True, check=False)
        write_whole(folder / _APPLIED_ADDRESS, new.encode())


def _configure_daemons(files: dict[str, str], folder: Path) -> None:
    for name, unit in _UNITS.items():
        path, wanted = folder / name, files.get(name, "")
        if _read(path) != wanted:
            write_whole(path, wanted.encode()) if wanted else path.unlink()
            if Path("/run/systemd/system").exists():
                _if_installed("systemctl", "--no-block", "restart" if wanted else "stop", unit)


def _spare_dns(policy: Policy, network: Network) -> str | None:
    chosen = [
        each.host for each in map(parse_upstream, policy.settings["upstream-dns"]) if each.port in (53, 853)
    ]
    for host in (*chosen, *system_nameservers(), str(network.router)):
        is_ipv4 = canonical_ip(host) and ":" not in host
        if is_ipv4 and not is_loopback(host) and host != str(network.address.ip):
            return host
    return None


def _read(path: Path) -> str:
    return path.read_text() if path.exists() else ""


def _if_installed(*command: str) -> None:
    if shutil.which(command[0]):
        subprocess.run(command, capture_output=True, check=False)


def _run(command: list[str], text: str = "") -> str:
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout
