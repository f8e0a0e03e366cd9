"""Starts the proxy, with its scanners and its count of screen time."""

import asyncio
from collections.abc import Callable

from hearthgate.checks.observed import ClockCheck, TrafficCheck
from hearthgate.checks.pictures import PictureCheck
from hearthgate.control.messages import CheckResult, Command, Part, ProxyStatus
from hearthgate.control.transport import Handlers, answering
from hearthgate.filtering.context import FilterContext
from hearthgate.filtering.embedding_buffer import EmbeddingBuffer
from hearthgate.filtering.known_documents import KnownDocuments
from hearthgate.filtering.recorder import Recorder
from hearthgate.filtering.site_evidence import SiteEvidence
from hearthgate.filtering.stream_listings import StreamListings
from hearthgate.filtering.validator_cache import ValidatorCache
from hearthgate.filtering.video_sessions import VideoSessions
from hearthgate.gateway.counters import CounterReader
from hearthgate.http.budget import MemoryBudget
from hearthgate.policy.tunnels import BLOCKED_VPN
from hearthgate.proxy.alpn import AlpnClassifier
from hearthgate.proxy.connection import ProxyContext
from hearthgate.proxy.exchange import ExchangeRunner
from hearthgate.proxy.listener import Listener
from hearthgate.proxy.meter import TimeMeter
from hearthgate.proxy.timekeeper import READ_SECONDS, Timekeeper
from hearthgate.proxy.upstream.admin_route import AdminSite
from hearthgate.proxy.upstream.dialer import Dialer
from hearthgate.proxy.upstream.pool import UpstreamPool
from hearthgate.proxy.upstream.trust import Trust
from hearthgate.scan.current import CurrentScanner
from hearthgate.service.shared import Service
from hearthgate.service.upkeep import HOUSEKEEPING_SECONDS, POLL_SECONDS
from hearthgate.store.activity.kinds import ActivityKind
from hearthgate.store.learning.trainings import LiveCategories
from hearthgate.system.allocator import Allocator, collect_garbage_less_often
from hearthgate.system.clock import ClockWitness
from hearthgate.system.lan import is_loopback
from hearthgate.system.sockets import accept_forever

SAVE_TIME_SECONDS = 60.0
SAVE_SITES_SECONDS = 300.0
SAVE_EMBEDDINGS_SECONDS = 600.0


async def start_proxy(service: Service) -> None:
    config = service.config
    household = service.household
    activity = service.activity
    filtering = await _start_filtering(service)

    trust = Trust(config.upstream_ca)
    ca = service.follow_ca()
    sock = service.listen("proxy", config.proxy_port)
    address, port = sock.getsockname()[:2]
    picture_check = PictureCheck(sock, ca, filtering.scanners)
    check_origin = await asyncio.start_server(picture_check.serve_origin, "127.0.0.1", 0)
    service.callback(check_origin.close)
    admin = AdminSite(config.listen, service.admin_ports, check_origin.sockets[0].getsockname()[1])
    collect_garbage_less_often()
    budget = MemoryBudget()
    service.every(POLL_SECONDS, Allocator(lambda: budget.used).trim)
    dialer = Dialer(service.local.addresses, household, admin, budget)
    upstream = UpstreamPool(dialer, trust)
    service.callback(upstream.close)
    service.every(HOUSEKEEPING_SECONDS, upstream.close_idle)

    alpn = AlpnClassifier(dialer)
    clock = ClockWitness()
    service.reports.is_clock_right = lambda: not clock.is_wanted
    household.on_zone_move = service.reports.add_move
    service.every(POLL_SECONDS, service.reports.follow_settings)
    exchanges = ExchangeRunner(
        household, activity, service.reports, service.signs, upstream, filtering, clock, admin
    )
    meter = _start_counting_time(service)
    context = ProxyContext(household, activity, ca, dialer, alpn, exchanges, upstream, budget, meter)
    listener = Listener(context, service.home)
    service.spawn(
        accept_forever(sock, lambda client, peer: listener.serve(client, picture_check.client_at(peer)))
    )
    results = service.start_checks(picture_check, ClockCheck(clock), TrafficCheck(household, activity))
    service.every(POLL_SECONDS, listener.recheck_connections)
    await service.enter_async_context(
        answering(config.state_dir, Part.PROXY, _handlers(service, filtering, meter, port, results))
    )

    if config.demo:
        from hearthgate.demo import gallery

        instructions = await service.enter_async_context(
            gallery(config.state_dir, ca, trust, (address, port))
        )
        service.announce(instructions)


def _start_counting_time(service: Service) -> TimeMeter:
    household = service.household
    meter = TimeMeter(lambda: household.policy)
    service.save_every(SAVE_TIME_SECONDS, household.save_time)
    service.every(READ_SECONDS, Timekeeper(household, meter, service.reports.add_time).read)

    def record_vpn(device_id: int, address: str) -> None:
        service.activity.record(device_id, ActivityKind.CONNECTION, address, BLOCKED_VPN)

    service.every(
        READ_SECONDS, CounterReader(service.config.gateway_dir, meter.receive_stream, record_vpn).read
    )
    return meter


async def _start_filtering(service: Service) -> FilterContext:
    config = service.config
    household = service.household
    categories = LiveCategories(config.state_dir, lambda: household.policy.revision)
    scanners = CurrentScanner(
        config.state_dir, config.workers, config.coral, categories, offline=config.offline
    )
    await service.enter_async_context(scanners)
    service.every(HOUSEKEEPING_SECONDS, scanners.follow_model)
    service.every(HOUSEKEEPING_SECONDS, scanners.recent.expire)

    sites = SiteEvidence(config.state_dir, household)
    service.save_every(SAVE_SITES_SECONDS, sites.save)
    embeddings = EmbeddingBuffer(config.state_dir, household, sites)
    service.save_every(SAVE_EMBEDDINGS_SECONDS, embeddings.save)
    return FilterContext(
        household=household,
        scanners=scanners,
        recorder=Recorder(household, service.activity, scanners.recent, sites, embeddings),
        sites=sites,
        embeddings=embeddings,
        validators=ValidatorCache(),
        video_sessions=VideoSessions(),
        stream_listings=StreamListings(),
        known_documents=KnownDocuments(),
    )


def _handlers(
    service: Service,
    filtering: FilterContext,
    meter: TimeMeter,
    port: int,
    results: Callable[[], list[CheckResult]],
) -> Handlers:
    """Return the proxy's side of each `ProxyControl` call."""
    recent = filtering.scanners.recent

    def status() -> ProxyStatus:
        local_only = is_loopback(service.config.listen)
        return ProxyStatus(service.process_status(), port, local_only, filtering.scanners.status(), results())

    async def forget_history() -> None:
        recent.clear()
        meter.forget()
        await filtering.embeddings.forget()
        await filtering.sites.forget()

    return {
        Command.STATUS: status,
        Command.BLOCKED_PICTURES: recent.blocked,
        Command.THUMBNAIL: recent.thumbnail,
        Command.THUMBNAIL_IDS: recent.thumbnail_ids,
        Command.SAVE_SITES: filtering.sites.save,
        Command.SAVE_EMBEDDINGS: filtering.embeddings.save,
        Command.FORGET_SITE: filtering.sites.forget,
        Command.FORGET_HISTORY: forget_history,
        Command.RETRY_CORAL: filtering.scanners.retry_coral,
        **service.report_handlers(),
    }
