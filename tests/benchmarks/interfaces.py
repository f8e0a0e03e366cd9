"""The proxy by each way in: explicit and transparent, HTTP/1.1 and HTTP/2, beside mitmproxy. Needs root."""

import itertools
from functools import partial

from tests.benchmarks.lab import cpu_seconds, install_peer, medians
from tests.benchmarks.traffic import SMALL_PAGE, large_file
from tests.support.network import Network
from tests.support.nginx import nginx

BOX, SITE = "192.168.77.1", "203.0.113.2"
# The site has a port for each proxy, so that one firewall can serve both.
OUR_PORT, PEER_PORT, PEER_TRANSPARENT_PORT = 443, 444, 8444
REDIRECT = """table ip bench {{ chain in {{
    type nat hook prerouting priority dstnat
    tcp dport {} redirect to :{}
    tcp dport {} redirect to :{}
}}; }}"""
PICTURES = 30


def cost(device, proxy, port, explicit, protocol, paths, *options):
    """The proxy's CPU seconds for each of the paths, which curl fetches in turn."""
    paths = paths() if callable(paths) else paths
    config = "".join(f"url https://site.test:{port}/{path}\noutput /dev/null\n" for path in paths)
    route = ("--connect-to", f"::{SITE}:", "--proxy", f"{BOX}:{proxy.port}" if explicit else "")
    checks = (
        "--silent",
        "--show-error",
        "--fail",
        "--fail-early",
        "--cacert",
        proxy.ca_file,
        "--noproxy",
        "",
    )
    before = cpu_seconds(proxy.process)
    device.run("curl", protocol, *route, *checks, *options, "--config", "-", input=config.encode())
    return (cpu_seconds(proxy.process) - before) / len(paths)


def measure(lab, device, gateway):
    files, numbers = lab.new_folder(), itertools.count()
    (files / "small.html").write_bytes(SMALL_PAGE)
    (files / "large").write_bytes(large_file())
    listens = "".join(f"listen {SITE}:{port} ssl http2;" for port in (OUR_PORT, PEER_PORT))
    lab.enter_context(nginx(lab.new_folder(), lab.ca.issue_cert("site.test"), f"{listens} root {files};"))
    ours = lab.hearthgate("--listen", "0.0.0.0")
    peer = lab.mitmproxy(None, "--mode", f"transparent@{PEER_TRANSPARENT_PORT}", listen="0.0.0.0")
    gateway.run(
        "nft",
        "-f",
        "-",
        input=REDIRECT.format(OUR_PORT, ours.port, PEER_PORT, PEER_TRANSPARENT_PORT).encode(),
    )

    def new_pictures():
        names = [f"{next(numbers)}.jpg" for _ in range(PICTURES)]
        for name in names:
            (files / name).write_bytes(lab.jpeg(480, 320))
        return names

    for explicit, protocol in itertools.product((True, False), ("--http1.1", "--http2")):
        way = f"{'explicit' if explicit else 'transparent'} HTTP/{protocol.removeprefix('--http')}"
        ways = [
            partial(cost, device, proxy, port, explicit, protocol)
            for proxy, port in ((ours, OUR_PORT), (peer, PEER_PORT))
        ]
        jobs = [
            ("CPU us, 2 KB request", 10**6, ["small.html"] * 500),
            ("CPU s a gigabyte", 40, ["large"] * 4),
        ]
        if protocol == "--http1.1":
            closing = 1000, ["small.html"] * 50, "-H", "Connection: close"
            # Left alone, curl sends a key for the curve that this system's OpenSSL prefers.
            jobs.append(("CPU ms, new connection", *closing))
            jobs.append(("CPU ms, new connection with X25519", *closing, "--curves", "X25519"))
        for name, scale, *job in jobs:
            costs = medians(*(partial(fetch, *job) for fetch in ways), rounds=3)
            lab.figure(f"{name}, {way}", *(scale * each for each in costs))
        lab.figure(
            f"CPU ms, new 480 px JPEG, {way}", 1000 * medians(partial(ways[0], new_pictures), rounds=3)[0]
        )


def run(lab):
    install_peer()  # while there is still a network
    network = lab.enter_context(Network())
    device, gateway = network.host("device"), network.host("box")
    network.link(device, "eth0", gateway, "lan")
    device.add_addresses("eth0", "192.168.77.2/24")
    gateway.add_addresses("lan", f"{BOX}/24", f"{SITE}/32")
    device.route_through(BOX)
    gateway.call(measure, lab, device, gateway)
