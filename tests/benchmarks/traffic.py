"""Everything that is not a picture, beside mitmproxy with no add-on."""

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


def run(lab):
    proxies = lab.hearthgate(), lab.mitmproxy()
    small = [lab.publish(b"<p>Two kilobytes of ordinary text.</p>\n" * 52, ".html")] * 1000
    costs = medians(*(partial(fetch_all, proxy, small, headers=BROWSER) for proxy in proxies))
    lab.figure("CPU us, 2 KB request", *(1e6 * cost / len(small) for cost in costs), times_less=4)

    large = [lab.publish(random.Random(1).randbytes(25 * 10**6))] * 8
    costs = medians(*(partial(fetch_all, proxy, large, connections=2) for proxy in proxies))
    lab.figure("CPU s a gigabyte", *(cost / 0.2 for cost in costs), times_less=2.5)
