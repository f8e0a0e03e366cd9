"""`hearthgate serve`: turning the options into a `Config`, and running the services."""

import ipaddress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hearthgate.cli.common import gateway_folder_option

if TYPE_CHECKING:
    from hearthgate.config import Upstream

PORT = click.IntRange(0, 65535)


def _address(text: str) -> str:
    return "127.0.0.1" if text == "localhost" else str(ipaddress.ip_address(text))


def _network(text: str) -> ipaddress.IPv4Network | ipaddress.IPv6Network:
    return ipaddress.ip_network(text, strict=False)


def _upstream(text: str) -> "Upstream":
    from hearthgate.config import parse_upstream

    return parse_upstream(text)


def _coral(text: str) -> str:
    from hearthgate_models.edgetpu.device import parse_device

    return parse_device(text)


@click.command(context_settings={"show_default": True})
@click.option(
    "--listen", type=_address, default="127.0.0.1", metavar="ADDR", help="Use :: to serve the home network."
)
@click.option("--proxy-port", type=PORT, default=8080, metavar="N", help="0 picks a free port.")
@click.option("--dns-port", type=PORT, default=5300, metavar="N", help="Devices expect 53, which needs root.")
@click.option(
    "--admin-port",
    "admin_ports",
    type=PORT,
    default=[8081],
    multiple=True,
    metavar="N",
    help="Each takes both HTTP and HTTPS.",
)
@click.option(
    "--only", type=click.Choice(("dns", "proxy", "admin")), multiple=True, help="Run just this part."
)
@click.option("--offline", is_flag=True, help="Download no lists, and no compiler for the Coral.")
@click.option(
    "--upstream-dns",
    type=_upstream,
    multiple=True,
    metavar="SERVER",
    help="Ask this server, whatever the upstream-dns setting says.",
)
@click.option(
    "--upstream-ca",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="More roots to trust for origins, as PEM.",
)
@click.option(
    "--home-network",
    "home_networks",
    type=_network,
    multiple=True,
    metavar="CIDR",
    help="Serve this range as well as the private ones.",
)
@click.option(
    "--workers", type=click.IntRange(1, 64), metavar="N", help="Scanner processes.  [default: one a core]"
)
@gateway_folder_option
@click.option("--coral", type=_coral, default="auto", metavar="DEVICE", help="auto, off, usb or usb:N.")
@click.option("--demo", is_flag=True, help="Add a local HTTPS gallery, and print how to see it filtered.")
@click.pass_obj
def serve(state_dir: Path, /, workers: int | None, **options: Any) -> None:
    """Run the filter until it is stopped.

    Example: hearthgate serve --listen :: --proxy-port 8080
    """
    import logging

    import uvloop

    from hearthgate.config import Config, usable_cores
    from hearthgate.service.run import run_service

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    # Each option's name is that of a field of `Config`.
    config = Config(state_dir, workers=workers or usable_cores(), **options)
    uvloop.run(run_service(config, click.echo))
