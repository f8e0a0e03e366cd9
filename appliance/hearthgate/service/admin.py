"""Starts the admin site, and the alerts that its process sends."""

from hearthgate.alerts.dispatcher import Dispatcher
from hearthgate.maintenance.health import failing_checks
from hearthgate.service.shared import Service
from hearthgate.system.sockets import accept_forever
from hearthgate_admin.server import AdminServer

ALERTS_SECONDS = 2.0


async def start_admin(service: Service) -> None:
    sockets = [service.listen("admin", port) for port in service.admin_ports]
    # The proxy starts later, and needs the real ports even if port 0 was asked for.
    service.admin_ports = tuple(sock.getsockname()[1] for sock in sockets)
    ca = service.follow_ca()
    server = AdminServer(service.config.state_dir, service.household, ca, service.home, service.admin_ports)
    await service.enter_async_context(server)
    for sock in sockets:
        service.spawn(accept_forever(sock, server.serve))
    dispatcher = Dispatcher(service.config.state_dir, lambda: service.household.policy, failing_checks)
    service.push_async_callback(dispatcher.close)
    service.every(ALERTS_SECONDS, dispatcher.step)
    if code := server.setup_code:
        service.announce(f"Open the admin site to set up. The set-up code is {code}")
