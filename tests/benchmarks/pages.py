"""Text through the data-URL finder."""

import gzip
import inspect
import itertools
import time
from functools import partial
from importlib.resources import files
from pathlib import Path

from hearthgate.content.data_urls import DataUrlFinder
from tests.benchmarks.lab import fetch_all, medians
from tests.benchmarks.traffic import BROWSER


def real_text():
    """Text that nobody here wrote: Playwright's minified scripts, and Python's own sources."""
    scripts = sorted(
        Path(str(files("playwright"))).rglob("assets/*.js"), key=lambda path: path.stat().st_size
    )
    sources = sorted(Path(inspect.getfile(inspect)).parent.glob("*.py"))
    return {
        "minified script": scripts[-1].read_bytes(),
        "prose and code": b"".join(map(Path.read_bytes, sources)),
    }


def megabytes_a_second(text):
    chunks = [text[start : start + 2**16] for start in range(0, len(text), 2**16)]
    finder, start = DataUrlFinder(), time.thread_time()
    for chunk in chunks * 5:
        finder.feed(chunk)
    return 5 * len(text) / (time.thread_time() - start) / 1e6


def compressed_pages(lab, text):
    """Distinct ones, since mitmproxy caches the last body that it decoded."""
    pages = [text[start : start + 200_000] for start in range(0, 2_000_000, 200_000)]
    return [lab.publish(page, ".html", gzip.compress(page)) for page in pages] * 20


def site_scoring(lab, box, urls):
    """A page that a script fetches is not scored, and nor is one that was scored within the hour."""
    visits = itertools.count()
    unscored, again, first = medians(
        partial(fetch_all, box, urls, headers=BROWSER | {"Sec-Fetch-Dest": "empty"}),
        partial(fetch_all, box, urls, headers=BROWSER),
        lambda: fetch_all(box, [f"{url}?{next(visits)}" for url in urls], headers=BROWSER),
    )
    for name, cost in (("The same, beside no site scoring", again), ("The same, every address new", first)):
        lab.figure(name, 1000 * cost / len(urls), 1000 * unscored / len(urls))


def run(lab):
    texts = real_text()
    for name, text in texts.items():
        lab.figure(f"MB/s searched, {name}", *medians(partial(megabytes_a_second, text)))

    ours, urls = lab.hearthgate(), compressed_pages(lab, texts["prose and code"])
    costs = medians(
        *(
            partial(fetch_all, proxy, urls, headers=BROWSER)
            for proxy in (ours, lab.mitmproxy("search_pages.py"))
        )
    )
    lab.figure("CPU ms, gzipped 200 KB page", *(1000 * cost / len(urls) for cost in costs))
    site_scoring(lab, ours, urls)
