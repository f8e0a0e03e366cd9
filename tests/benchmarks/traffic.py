"""Everything that is not a picture, beside mitmproxy with no add-on, and beside Squid."""

import random
from functools import partial

from tests.benchmarks.lab import fetch_all, medians

BROWSER = {
    "User-Agent": "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/140.0.0.0 Safari/537.36",
    "Accept": "*/*",
    "Accept-Encoding": "gzip, deflate, br, zstd",
    "Accept-Language": "en-GB,en;q=0.9",
    "Referer": "https://localhost/",
    "Cookie": "session=0123456789abcdef",
}
SMALL_PAGE = b"<p>Two kilobytes of ordinary text.</p>\n" * 52


def large_file():
    return random.Random(1).randbytes(25 * 10**6)


def run(lab):
    proxies = lab.hearthgate(), lab.mitmproxy(), lab.squid()
    small = [lab.publish(SMALL_PAGE, ".html")] * 1000
    large = [lab.publish(large_file())] * 8
    for name, urls, scale in (
        ("CPU us, 2 KB request", small, 1000),
        ("CPU s a gigabyte", large, 5),
    ):
        costs = medians(*(partial(fetch_all, proxy, urls, headers=BROWSER) for proxy in proxies))
        ours, mitmproxy, squid = (scale * cost for cost in costs)
        lab.figure(f"{name}, beside mitmproxy", ours, mitmproxy)
        lab.figure("The same, beside Squid", ours, squid)
