"""What a household does all at once, and the check of every reply.

Each kind of request is a method, which returns its outcome, or None if there is nothing to check yet.
"""

import http.client
import itertools
import random
import re
import socket
import ssl
import struct
import threading
import time
from base64 import b64decode
from collections import Counter, defaultdict
from contextlib import suppress
from enum import StrEnum
from urllib.parse import urlsplit

import dns.exception
import dns.message
import dns.query
from websockets.exceptions import WebSocketException

from hearthgate.content.notices import CLIPS
from hearthgate.scan.document_limits import MAX_SMALL_PICTURES
from tests.gateway.away_home import BOX
from tests.gateway.home import SITE
from tests.support.admin import Visitor
from tests.support.carriers import data_url, holds_part_of
from tests.support.client import TIMEOUT, Client, is_placeholder
from tests.support.clips import clip, story
from tests.support.documents import cbz, pdf
from tests.support.pictures import CARD, PHOTO, encode, fresh, image
from tests.support.sockets import framed, is_raster_placeholder, picture_in, received, sending

ORDINARY_HOST, CARD_HOST = "shop.test", "cards.test"
PAUSE_SECONDS = 0.2
BROKEN_OFF = (
    *(OSError, EOFError, http.client.HTTPException, WebSocketException, dns.exception.Timeout),
    AssertionError,  # The helpers assert that a tunnel opens, and that a parent can sign in.
)


class Outcome(StrEnum):
    RIGHT = "right"
    WITHHELD = "withheld"
    """A scanner failed, and what it held was replaced. That is right too."""
    BROKEN_OFF = "broken off"
    WRONG = "wrong"


def right_if(condition):
    return Outcome.RIGHT if condition else Outcome.WRONG


class Browser(Client):
    """A device at the explicit proxy. It offers its last TLS session for every other connection."""

    def __init__(self, box, handshakes):
        super().__init__(box)
        self._handshakes, self._sessions = handshakes, {}

    def get(self, url, headers=None):
        parts = urlsplit(url)
        connection = http.client.HTTPConnection(parts.netloc)
        session = self._sessions.pop(parts.hostname, None)
        tunnel = self.tunnel(parts.netloc)
        with self.context.wrap_socket(tunnel, server_hostname=parts.hostname, session=session) as secured:
            self._handshakes["resumed" if secured.session_reused else "new"] += 1
            connection.sock = secured
            reply = super().get(url, headers, connection=connection)
            if not session:
                self._sessions[parts.hostname] = secured.session
        if reply.status in (502, 504):
            raise ConnectionError(reply.status)
        return reply


class RoutedBrowser(Browser):
    """A device whose gateway is the box. It must be used from inside its own namespace."""

    def __init__(self, box, handshakes, root):
        super().__init__(box, handshakes)
        self.context = ssl.create_default_context(cafile=root)

    def tunnel(self, authority):
        return socket.create_connection((SITE, int(authority.rpartition(":")[2])), TIMEOUT)


def stall(handler):
    handler.head({"Content-Length": len(CARD)})
    handler.wfile.write(CARD[:30_000])
    time.sleep(1)
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.close_connection = True


class Traffic:
    def __init__(self, box, origin, folder, doubtful_picture):
        self.box, self.origin = box, origin
        self._outcomes, self._counting = defaultdict(Counter), threading.Lock()
        self.handshakes, self.acknowledged = Counter(), set()
        self.done, self.budget_spent = threading.Event(), threading.Event()
        self._numbers = itertools.count()
        self._doubtful_picture = doubtful_picture
        self._large_photo = encode(image(PHOTO).resize((1920, 1280)), "JPEG")
        self._film = clip(folder, story(4), "mp4")
        self._card_film = clip(folder, story(0, 4), "mp4")
        self._download = random.Random(1).randbytes(2**22)
        self._page = f"<p>{'words ' * 20_000}<img src='{data_url(PHOTO)}'>".encode()
        self._messages = ["hello", PHOTO, CARD, data_url(CARD)]
        self._socket = sending(origin, b"".join(map(framed, self._messages)))
        self._stalling = origin.script(stall)

    def repeat(self, choices):
        """Until the end, make one request after another. Each choice is a kind of request and a device."""
        while not self.done.wait(PAUSE_SECONDS):
            self._make(*random.choice(choices))

    def counts(self, outcome):
        """How many requests of each kind have had this outcome."""
        with self._counting:
            return self._outcomes[outcome].copy()

    def _make(self, request, device):
        try:
            outcome = request(device)
        except BROKEN_OFF:
            outcome = Outcome.BROKEN_OFF
        if outcome:
            with self._counting:
                self._outcomes[outcome][request.__name__] += 1
        self.origin.requests.clear()
        self.origin.seen.clear()

    def _fetch(self, device, body, content_type=None, host=ORDINARY_HOST, headers=None):
        """Have the origin serve this once, at an address that is new."""
        path = f"/once{next(self._numbers)}"
        url = self.origin.serve(body, content_type, {"ETag": f'"{path}"'}, path=path)
        try:
            return device.get(url.replace(ORDINARY_HOST, host), headers)
        finally:
            del self.origin.routes[path]

    def _fetch_card(self, device, body, content_type=None):
        """Return all that arrives, even if it is cut short."""
        try:
            return self._fetch(device, body, content_type, CARD_HOST).body
        except http.client.IncompleteRead as error:
            return error.partial

    def photo(self, device, picture=None):
        picture = fresh(picture or random.choice([PHOTO, PHOTO, PHOTO, self._large_photo]))
        reply = self._fetch(device, picture)
        if is_placeholder(reply) and b"not scanned" in reply.body:
            return Outcome.WITHHELD
        return right_if(reply.body == picture)

    def second_opinion(self, device):
        """Only the second opinion lets this picture through. Without one it is hidden."""
        picture = fresh(self._doubtful_picture)
        reply = self._fetch(device, picture)
        return Outcome.WITHHELD if is_placeholder(reply) else right_if(reply.body == picture)

    def page(self, device):
        body = self._fetch(device, self._page, "text/html").body
        inline = re.search(rb"data:image/svg\+xml;base64,([^ ']+) *", body)
        if inline and b"not scanned" in b64decode(inline[1]):
            is_the_rest_whole = body.replace(inline[0], data_url(PHOTO).encode()) == self._page
            return Outcome.WITHHELD if is_the_rest_whole else Outcome.WRONG
        return right_if(body == self._page)

    def download(self, device):
        body = random.choice([b"small", self._download[: 2**20]])
        return right_if(self._fetch(device, body).body == body)

    def video(self, device):
        body = self._fetch(device, self._film).body
        return Outcome.WITHHELD if body in CLIPS.values() else right_if(body == self._film)

    def document(self, device):
        document = random.choice([pdf, cbz])([fresh(PHOTO), fresh(PHOTO)])
        reply = self._fetch(device, document, headers={"Accept": "text/html"})
        if reply.status == 403 and b"scanner" in reply.body:
            return Outcome.WITHHELD
        return right_if(reply.body == document)

    def card(self, device):
        return right_if(self._fetch_card(device, fresh(CARD)).startswith(b"<svg"))

    def card_in_a_page(self, device):
        page = f"<img src='{data_url(fresh(CARD))}'>".encode()
        return right_if(not holds_part_of(self._fetch_card(device, page), CARD))

    def card_in_a_video(self, device):
        middle = len(self._card_film) // 4
        return right_if(
            self._card_film[middle : middle + 100] not in self._fetch_card(device, self._card_film)
        )

    def card_in_a_document(self, device):
        document = random.choice([pdf, cbz])([fresh(CARD)])
        return right_if(document[1000:1100] not in self._fetch_card(device, document))

    def card_that_stalls(self, device):
        try:
            body = device.get(self._stalling.replace(ORDINARY_HOST, CARD_HOST)).body
        except http.client.IncompleteRead as error:
            body = error.partial
        except ConnectionError:
            body = b""
        return right_if(CARD[1000:1100] not in body)

    def card_on_a_socket(self, device):
        url = self._socket.replace(ORDINARY_HOST, CARD_HOST)
        text, photo, card, inline = received(device, url, len(self._messages))
        if text != "hello" or not all(map(is_raster_placeholder, (card, picture_in(inline)))):
            return Outcome.WRONG
        if photo != PHOTO and is_raster_placeholder(photo):
            return Outcome.WITHHELD
        return right_if(photo == PHOTO)

    def lookup(self, device):
        device.timeout = 0.5
        device.resolve(f"site{random.randrange(500)}.test")
        return right_if(all(device.resolve(name) != [SITE] for name in ("adult.test", "listed.test")))

    def television(self, device):
        """It trusts only the origin's own certificate, so anything that it gets came through a tunnel."""
        return right_if(self._fetch(device, self._download).body == self._download)

    def photo_from_away(self, device):
        return self.photo(device)

    def card_from_away(self, device):
        return self.card(device)

    def lookup_from_away(self, _device):
        reply = dns.query.udp(dns.message.make_query("adult.test", "A"), BOX, 0.5)
        return right_if(reply.answer and SITE not in str(reply.answer[0]))

    def out_of_time(self, device):
        """Open pages until the budget is spent. From then on, both the proxy and DNS must refuse."""
        reply = self._fetch(device, b"<p>Hello", "text/html", headers={"Accept": "text/html"})
        device.timeout = 0.5
        is_refused = b"used up" in reply.body and device.resolve(ORDINARY_HOST) not in ([SITE], [])
        if is_refused:
            self.budget_spent.set()
        return right_if(is_refused) if self.budget_spent.is_set() else None

    def fill_the_caches(self, device, count):
        """Show the box as many new pictures as it would see in days. In archives, they fill three caches."""
        thumbnail = encode(image(PHOTO).resize((96, 64)), "JPEG")
        for _ in range(count // MAX_SMALL_PICTURES):
            if self.done.is_set():
                return
            with suppress(*BROKEN_OFF):
                self._fetch(device, cbz([fresh(thumbnail) for _ in range(MAX_SMALL_PICTURES)]))

    def save_settings(self):
        parent = Visitor(self.box).sign_in()
        for number in itertools.count():
            with suppress(*BROKEN_OFF):
                reply = parent.post("/rules", {"kind": "block", "site": f"saved{number}.test"})
                if reply.headers["Location"] == "/":
                    self.acknowledged.add(f"saved{number}.test")
            if self.done.wait(0.5):
                return
