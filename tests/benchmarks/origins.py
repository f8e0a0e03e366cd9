"""The same nginx over HTTP/2, beside HTTP/1.1."""

import subprocess
from functools import partial
from urllib.parse import urlsplit

from tests.benchmarks.lab import cpu_seconds, fetch_all, medians
from tests.benchmarks.traffic import BROWSER, origin_urls
from tests.support.client import Client
from tests.support.relay import through_connect


def over_http1(proxy, url, count):
    return fetch_all(proxy, [url] * count, headers=BROWSER)


def over_http2(proxy, url, count):
    """Like a browser, this has up to 20 requests under way on one connection."""
    parts = urlsplit(url)
    fields = [f"-H{name}: {value}" for name, value in BROWSER.items()]
    with through_connect(Client(proxy), parts.netloc) as port:
        command = ["h2load", f"-n{count}", "-m20", *fields, f"https://localhost:{port}{parts.path}"]
        before = cpu_seconds(proxy.process)
        assert f"{count} 2xx" in subprocess.check_output(command, text=True)
        return cpu_seconds(proxy.process) - before


def run(lab):
    proxy = lab.hearthgate()
    bases = origin_urls(lab)
    for client, load in (("HTTP/2", over_http2), ("HTTP/1.1", over_http1)):
        for name, path, count, scale in (
            ("CPU us, 2 KB request", "small.html", 4000, 250),
            ("CPU s a gigabyte", "large", 8, 5),
        ):
            http2, http1 = medians(*(partial(load, proxy, f"{base}/{path}", count) for base in bases))
            lab.figure(f"{name}, {client} client", scale * http2, scale * http1)
