"""Text through the data-URL finder, and a page of thumbnails in Chromium."""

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
from tests.support.browser import chromium
from tests.support.origin import Origin

THUMBNAILS, ORIGIN_DELAY = 100, 0.04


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


class Gallery:
    def __init__(self, lab):
        self._lab, self._numbers = lab, itertools.count()
        self._origin = lab.enter_context(Origin())
        self._base = lab.nginx(f"location / {{ proxy_pass http://127.0.0.1:{self._origin.port}; }}")

    def _serve(self, body, content_type):
        def respond(handler):
            time.sleep(ORIGIN_DELAY)
            handler.reply(body, {"Content-Type": content_type})

        self._origin.script(respond, path := f"/{next(self._numbers)}")
        return self._base + path

    def new_page(self):
        pictures = (self._serve(self._lab.jpeg(240, 160), "image/jpeg") for _ in range(THUMBNAILS))
        return self._serve("".join(f'<img src="{url}">' for url in pictures).encode(), "text/html")


def load_milliseconds(browser, url):
    with browser.new_context() as context:  # with an empty cache
        page = context.new_page()
        time.sleep(0.3)  # the new tab's own start would compete for the cores
        page.goto(url, timeout=120_000)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        return page.evaluate("performance.getEntriesByType('navigation')[0].loadEventStart")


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

    peer, gallery = lab.mitmproxy("filter_pictures.py"), Gallery(lab)
    roots, seen = [lab.root, ours.ca_file, peer.ca_file], gallery.new_page()

    def visit(port, page):
        with chromium(lab.new_folder(), roots, port) as browser:
            return medians(lambda: load_milliseconds(browser, page()))[0]

    first = (visit(proxy.port, gallery.new_page) for proxy in (ours, peer))
    lab.figure("Load ms, 100 new thumbnails", *first)
    again = (visit(port, lambda: seen) for port in (ours.port, None))
    lab.figure("Load ms, second visit, beside no proxy", *again)
