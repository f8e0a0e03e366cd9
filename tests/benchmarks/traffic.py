"""Everything that is not a picture, beside mitmproxy with no add-on, and beside Squid."""

import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from urllib.parse import urlsplit

from tests.benchmarks.lab import cpu_seconds, fetch_all, medians
from tests.benchmarks.names import everything_on, made_up_names
from tests.support.client import Client
from tests.support.nginx import free_port, nginx

BROWSER = {
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/140.0.0.0 Safari/537.36",
    "Accept": "*/*",
    "Accept-Encoding": "gzip, deflate, br, zstd",
    "Accept-Language": "en-GB,en;q=0.9",
    "Referer": "https://localhost/",
    "Cookie": "session=0123456789abcdef",
}
SMALL_PAGE = b"<p>Two kilobytes of ordinary text.</p>\n" * 52
# For each kind of file: what a browser says that it is for, what it accepts, and the file.
KINDS = {
    "js": ("script", "*/*", b"export function add(first, second) { return first + second; }\n" * 32),
    "css": ("style", "text/css,*/*;q=0.1", b".menu > li:hover { color: #336699; margin: 0 auto; }\n" * 38),
    "html": ("iframe", "text/html,application/xhtml+xml,*/*;q=0.8", SMALL_PAGE),
    "woff2": ("font", "*/*", b"wOF2" + random.Random(1).randbytes(2000)),
}
VARIED_HOSTS, VARIED_REQUESTS = 8, 1000


def large_file():
    return random.Random(1).randbytes(25 * 10**6)


class VariedBrowsing:
    """A device that dials by address, as on a gateway, and never repeats a URL or a cookie."""

    def __init__(self, lab, box):
        self._box, self._chance = box, random.Random(1)
        self.client = Client(box)
        self._hosts = [f"www.{name}" for name in made_up_names(VARIED_HOSTS)]
        folder = lab.new_folder()
        for ending, (_, _, content) in KINDS.items():
            (folder / f"file.{ending}").write_bytes(content)
        locations = f"root {folder}; rewrite [.](\\w+)$ /file.$1 break;"
        origin = lab.enter_context(nginx(folder, lab.ca.issue_cert(*self._hosts), locations))
        self._address = f"https://127.0.0.1:{urlsplit(origin).port}"

    def cpu_seconds(self):
        visits = [(self._connect(host), self._requests(host)) for host in self._hosts]
        before = cpu_seconds(self._box.process)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._fetch, *zip(*visits, strict=True)))
        return cpu_seconds(self._box.process) - before

    def _connect(self, host):
        connection = HTTPConnection(host)
        connection.sock = self.client.secure(self._address, host)
        return connection

    def _requests(self, host):
        requests = []
        for ending in self._chance.choices(list(KINDS), k=VARIED_REQUESTS // VARIED_HOSTS):
            destination, accepted, _ = KINDS[ending]
            word = self._chance.randbytes(8).hex()
            headers = BROWSER | {
                "Connection": "keep-alive",
                "sec-ch-ua": '"Chromium";v="140", "Not=A?Brand";v="24"',
                "sec-ch-ua-mobile": "?0",
                "sec-ch-ua-platform": '"Linux"',
                "Accept": accepted,
                "Sec-Fetch-Site": "same-origin",
                "Sec-Fetch-Mode": "no-cors",
                "Sec-Fetch-Dest": destination,
                "Referer": f"https://{host}/articles/{word}",
                "Cookie": "; ".join(f"id{number}={word}" for number in range(self._chance.randrange(1, 30))),
            }
            requests.append((f"/static/{word}.{ending}?v={word}", headers))
        return requests

    @staticmethod
    def _fetch(connection, requests):
        for target, headers in requests:
            connection.request("GET", target, headers=headers)
            reply = connection.getresponse()
            assert reply.read() and reply.status == 200
        connection.close()


def in_a_full_household(lab):
    """A child's device, with a budget and a site that stays open, under a long list and many patterns."""
    box, folder = lab.hearthgate(), lab.new_folder()
    browsing = VariedBrowsing(lab, box)
    (folder / "list").write_text("\n".join(made_up_names(100_000)))
    for arguments in (["list", "add", folder / "list"], *everything_on(folder)):
        box.run(*arguments)
    child = browsing.client.join("child")
    box.run("profile", "budget", child, "20h")
    box.change("stay-open", "add", "school.test", "--profile", child)
    return browsing


def origin_urls(lab):
    """Return two addresses of one nginx that has `small.html` and `large`: with HTTP/2, and without."""
    folder, port = lab.new_folder(), free_port()
    (folder / "small.html").write_bytes(SMALL_PAGE)
    (folder / "large").write_bytes(large_file())
    return lab.nginx(f"root {folder}; listen 127.0.0.1:{port} ssl;"), f"https://localhost:{port}"


def cost(proxy, url, count):
    return partial(fetch_all, proxy, [url] * count, headers=BROWSER)


def run(lab):
    """The client speaks HTTP/1.1, and so the peers do to the origin, even if it offers HTTP/2."""
    box, peers = lab.hearthgate(), (lab.mitmproxy(), lab.squid())
    http2, http1 = origin_urls(lab)
    for name, path, count, scale in (
        ("CPU us, 2 KB request", "small.html", 1000, 1000),
        ("CPU s a gigabyte", "large", 8, 5),
    ):
        measures = [cost(proxy, f"{http1}/{path}", count) for proxy in (box, *peers)]
        costs = medians(*measures, cost(box, f"{http2}/{path}", count))
        ours, mitmproxy, squid, ours_over_http2 = (scale * seconds for seconds in costs)
        lab.figure(f"{name}, beside mitmproxy", ours, mitmproxy)
        lab.figure("The same, beside Squid", ours, squid)
        lab.figure(
            "The same, with HTTP/2 to the origin, beside mitmproxy without", ours_over_http2, mitmproxy
        )
        lab.figure("The same, beside Squid without", ours_over_http2, squid)

    new, full = VariedBrowsing(lab, box), in_a_full_household(lab)
    costs = medians(cost(box, f"{http2}/small.html", VARIED_REQUESTS), new.cpu_seconds, full.cpu_seconds)
    repeated, varied, in_full = (1e6 * seconds / VARIED_REQUESTS for seconds in costs)
    lab.figure("CPU us, varied 2 KB requests to 8 sites, beside one repeated", varied, repeated)
    lab.figure("The same in a full household, beside a new one", in_full, varied)
