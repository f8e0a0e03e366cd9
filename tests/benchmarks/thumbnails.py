"""A page of thumbnails in Chromium, from a distant origin."""

import itertools
import time

from tests.benchmarks.lab import ROUNDS, cpu_seconds, medians
from tests.support.browser import chromium
from tests.support.origin import Origin

THUMBNAILS, ORIGIN_DELAY = 100, 0.04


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


def run(lab):
    ours = lab.hearthgate()
    peer, gallery = lab.mitmproxy("filter_pictures.py"), Gallery(lab)
    roots, seen = [lab.root, ours.ca_file, peer.ca_file], gallery.new_page()

    def visits(port, page):
        """Only one browser runs at a time, since an idle one would compete for the cores too."""
        with chromium(lab.new_folder(), roots, port) as browser:
            return medians(lambda: load_milliseconds(browser, page()))[0]

    ours.wait_for_second_opinion()
    before = cpu_seconds(ours.process)
    own = visits(ours.port, gallery.new_page)
    spent = (cpu_seconds(ours.process) - before) / (ROUNDS + 1)
    direct, theirs = (visits(port, gallery.new_page) for port in (None, peer.port))
    lab.figure("Load ms, 100 new thumbnails, beside no proxy", own, direct)
    lab.figure("The same, beside mitmproxy", own, theirs)
    lab.figure("CPU ms of the box for that page, on the browser's cores", 1000 * spent)
    lab.figure("Load ms, second visit, beside no proxy", visits(ours.port, lambda: seen), direct)
