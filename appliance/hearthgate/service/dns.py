"""Starts DNS, and what its process looks after: the lists and the gateway."""

import socket

from hearthgate.checks.firewall import FirewallCheck
from hearthgate.checks.names import ListsCheck, UpstreamCheck
from hearthgate.control.messages import Command, DnsStatus, Part
from hearthgate.control.transport import answering
from hearthgate.dns.filter import DnsFilter
from hearthgate.dns.server import DnsServer
from hearthgate.gateway.away_link import read_report
from hearthgate.gateway.away_name import AwayNameWatch
from hearthgate.gateway.leases import has_dhcp_stopped, read_leases
from hearthgate.gateway.watch import GatewayWatch
from hearthgate.lists.refresher import Refresher
from hearthgate.service.shared import Service
from hearthgate.service.upkeep import HOUSEKEEPING_SECONDS, POLL_SECONDS


async def start_dns(service: Service) -> None:
    config = service.config
    household = service.household
    tcp = service.listen("dns", config.dns_port)
    port = tcp.getsockname()[1]
    udp = service.listen("dns", port, socket.SOCK_DGRAM)
    dns_filter = DnsFilter(household, service.resolver, service.local, service.activity)
    server = DnsServer(dns_filter, household, service.home)
    service.spawn(server.run(udp, tcp))
    results = service.start_checks(
        ListsCheck(config.state_dir, household, udp, server.own_sockets),
        UpstreamCheck(service.resolver, household),
        FirewallCheck(config.state_dir, config.gateway_dir, household),
    )
    service.every(HOUSEKEEPING_SECONDS, Refresher(config.state_dir, config.offline).refresh_due)

    def status() -> DnsStatus:
        forced = [upstream.host for upstream in config.upstream_dns]
        upstreams = service.resolver.health() + service.local.health()
        has_stopped = bool(household.policy.network.fields) and has_dhcp_stopped(config.gateway_dir)
        process = service.process_status()
        return DnsStatus(process, port, results(), forced, upstreams, has_stopped, config.offline)

    handlers = {
        Command.STATUS: status,
        Command.LEASES: lambda: read_leases(config.gateway_dir),
        Command.AWAY: lambda: read_report(config.gateway_dir),
        **service.report_handlers(),
    }
    await service.enter_async_context(answering(config.state_dir, Part.DNS, handlers))
    service.every(2 * POLL_SECONDS, GatewayWatch(config.state_dir, config.gateway_dir, household).look)
    service.every(
        HOUSEKEEPING_SECONDS, AwayNameWatch(config.state_dir, household, service.resolver.addresses).look
    )
    if not household.policy.blocklists:
        service.announce("No block list has loaded yet, so most adult sites are not blocked by name.")
