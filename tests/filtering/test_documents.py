"""PDFs and archives on their way through the proxy: holding, ranges, software, asking and Review."""

import gzip
import http.client
import random
import re
import sys
import threading
import zlib
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from hearthgate.content.documents import Shape, shape_of
from hearthgate.filtering.documents.waiting import MAX_DRIPPED_BYTES
from hearthgate.operations.activity import entry_page
from hearthgate.policy.document_passes import NEW_COPY_SECONDS, PassedDocument
from hearthgate.scan.document_limits import MAX_DOCUMENT_BYTES
from hearthgate.store.activity.queries import ActivitySearch
from hearthgate.store.database import open_activity, open_settings
from hearthgate.store.household.snapshot import load_policy
from tests.support.admin import Visitor, words_of
from tests.support.box import eventually, invoke
from tests.support.client import TIMEOUT, Client
from tests.support.documents import archive, cbz, docx, epub, locked, locked_pdf, pdf
from tests.support.pictures import CARD, PHOTO, between, fresh

BROWSER = {"User-Agent": "Mozilla/5.0", "Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
SCRIPT = {"User-Agent": "Mozilla/5.0", "Sec-Fetch-Mode": "cors", "Sec-Fetch-Dest": "empty"}
APP = {"User-Agent": "Dalvik/2.1.0"}
NOISE = random.Random(1).randbytes(300_000)
APK = archive({"AndroidManifest.xml": "", "res/card.png": CARD})
IMPATIENT = f"""#!{sys.executable}
from hearthgate.cli import main
from hearthgate.filtering.documents import waiting
waiting.HEAD_SECONDS, waiting.DRIP_SECONDS = 0.05, 0.01
main()
"""


def is_refused(reply):
    return reply.status == 403 and b"This document is blocked" in reply.body


def id_in(reply):
    return re.search(r"id=(document-[\w-]+)", reply.body.decode())[1]


def received(client, url, headers=None):
    """The bytes that arrive, even if the response is broken off."""
    try:
        return client.get(url, headers).body
    except http.client.IncompleteRead as error:
        return error.partial


def twins():
    """A harmless archive and a refused one, of one length and with the same first blocks."""
    length = max(len(PHOTO), len(CARD))
    members = ({"notes.bin": NOISE, "a.png": picture.ljust(length, b"\0")} for picture in (PHOTO, CARD))
    return [archive(each, compression=0) for each in members]


@pytest.mark.parametrize("make", [pdf, cbz, epub, docx])
def test_a_document_passes_byte_for_byte_or_is_refused_whole(client, origin, make):
    harmless = make([PHOTO])
    reply = client.get(origin.ranged(harmless))
    assert (reply.body, reply.headers["Cache-Control"]) == (harmless, "max-age=31536000")
    reply = client.get(origin.serve(make([CARD]), headers={"Content-Disposition": "attachment"}))
    assert is_refused(reply) and not reply.headers["Content-Disposition"]


def test_a_refusal_for_a_fault_of_the_box_does_not_outlast_it(own_box, origin, first_opinion_model):
    client = Client(own_box)
    client.set("--zone", "untrusted")
    doubtful = origin.ranged(cbz([between(first_opinion_model, "neutral", "trusted")]))
    # It is frozen, so that it cannot be back before it has been missed.
    own_box.wait_for_second_opinion().suspend()
    assert is_refused(client.get(doubtful))
    eventually(lambda: client.get(doubtful).status == 200, 60, pause=0.5)

    harmless = origin.ranged(pdf([PHOTO]))
    for worker in (workers := own_box.subprocesses("hearthgate.scan.sandboxed.documents.main")):
        worker.suspend()
    with ThreadPoolExecutor(1) as pool:
        first_try = pool.submit(client.get, harmless)
        wait([first_try], timeout=0.5)
        for worker in workers:
            worker.kill()
    assert client.get(harmless).status == 200


@pytest.mark.parametrize("label", ["text/html", "text/plain", "image/png", None])
@pytest.mark.parametrize("junk", [b"", b"\r\n", b"Warning: no such index\n" * 40], ids=len)
def test_no_label_coding_or_junk_hides_a_document(client, origin, label, junk):
    for make in (pdf, cbz):
        assert is_refused(client.get(origin.serve(junk + make([CARD]), label)))
        packed = gzip.compress(junk + make([CARD]), 1)
        assert is_refused(client.get(origin.serve(packed, label, {"Content-Encoding": "gzip"})))
    harmless = junk + pdf([PHOTO])
    assert client.get(origin.serve(harmless, label)).body == harmless
    assert is_refused(client.get(origin.ranged(junk + pdf([CARD])), {"Range": "bytes=-500"}))


def test_a_compressed_document_stays_compressed(client, origin):
    packed = gzip.compress(pdf([PHOTO]))
    assert client.get(origin.serve(packed, headers={"Content-Encoding": "gzip"})).body == packed


def test_a_compressed_live_stream_does_not_wait_to_be_told_from_a_document(client, origin):
    event = b"\x08\x01\x12\x05hello"
    deflater = zlib.compressobj(wbits=31)
    packed = deflater.compress(event) + deflater.flush(zlib.Z_SYNC_FLUSH)
    has_arrived = threading.Event()

    def respond(handler):
        handler.start_chunks({"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"})
        handler.chunk(packed)
        has_arrived.wait(2 * TIMEOUT)

    try:
        assert zlib.decompressobj(31).decompress(client.open(origin.script(respond)).read1(2**16)) == event
    finally:
        has_arrived.set()


def test_words_about_documents_and_random_bytes_are_no_documents():
    assert not shape_of(b'if (start == "%PDF-1.4\\n1 0 obj") return "PK\\x03\\x04";')
    assert not shape_of(b"A PDF starts with %PDF-1.7\nand ends with %%EOF.")
    chance = random.Random(2)
    book = epub([PHOTO])
    for _ in range(500):
        assert not shape_of(chance.randbytes(1280))
        junk = bytes(chance.choices(b" \r\n<b>PK%", k=chance.randrange(1000)))
        assert shape_of(junk + book) is Shape.BOOK
        assert shape_of(chance.randbytes(len(junk)) + b"%PDF-1.4\n%\xe2\xe3\n1 0 obj") is Shape.PDF


@pytest.mark.parametrize(("junk", "pause"), [(b"\n", 0.02), (b"%P", 0.02), (b"", 0.6)])
def test_a_document_that_comes_after_its_head_is_still_held(client, origin, junk, pause):
    def chunks(document):
        return [junk, document.removeprefix(junk)] if junk else [document]

    assert len(received(client, origin.in_chunks(chunks(pdf([CARD])), pause=pause))) < 2500
    harmless = chunks(pdf([PHOTO]))
    assert client.get(origin.in_chunks(harmless, pause=pause)).body == b"".join(harmless)


def test_a_document_in_a_data_url_is_judged(client, origin):
    for make in (pdf, cbz):
        harmless, card = (
            b'"data:application/pdf;base64,%b"' % b64encode(make([each])) for each in (PHOTO, CARD)
        )
        assert client.get(origin.serve(harmless, "application/json")).body == harmless
        assert (
            client.get(origin.serve(card, "application/json")).body == b'"data:,'.ljust(len(card) - 1) + b'"'
        )


def test_parallel_ranges_share_one_fetch_and_count_as_one_document(client, origin):
    document = archive({"notes.bin": NOISE, "a.png": fresh(PHOTO)})
    url = origin.ranged(document)
    spans = {"-900": slice(-900, None), "0-1": slice(2), "70000-": slice(70000, None)}
    spans |= {f"{first}-{first + 65535}": slice(first, first + 65536) for first in (0, 65536, 99, 200_000)}
    with ThreadPoolExecutor(len(spans)) as pool:
        replies = list(pool.map(lambda span: client.get(url, {"Range": f"bytes={span}"}), spans))
    assert [(reply.status, reply.body) for reply in replies] == [
        (206, document[part]) for part in spans.values()
    ]
    assert [headers["Range"] for _, headers in origin.seen].count(None) == 1
    assert client.logged(kind="document", action="pass")["count"] == 1
    resumed = client.get(url, {"Range": "bytes=1234-", "If-Range": '"v1"'})
    assert (resumed.body, resumed.headers["ETag"]) == (document[1234:], '"v1"')
    assert client.get(url, {"If-None-Match": '"v1"'}).status == 304


def test_no_range_and_no_304_leaks_a_refused_document(box, client, origin):
    document = pdf([CARD])
    url = origin.ranged(document)
    in_parts = origin.script(
        lambda handler: handler.reply(
            *(b"--x\r\n\r\n" + document[5000:], {"Content-Type": "multipart/byteranges; boundary=x"}, 206)
            if "," in handler.headers.get("Range", "")
            else (document,)
        )
    )
    assert is_refused(client.get(in_parts, {"Range": "bytes=5000-,9-10"}))
    allowed = Client(box)
    allowed.get(url)
    box.change("profile", "set", allowed.join("teen"), "--documents", "allow")
    assert allowed.get(url).body == document
    assert allowed.get(url, {"If-None-Match": '"v1"'}).headers["Cache-Control"] == "no-store"
    for span in ("5000-9000", "-900", "0-", "0-1"):
        assert is_refused(client.get(url, {"Range": f"bytes={span}", "If-Range": '"v1"'}))
    assert is_refused(client.get(url, {"If-None-Match": '"v1"'}))


@pytest.mark.parametrize("etag", ['"v1"', ""])
def test_a_file_that_changes_behind_its_address_is_not_trusted(client, origin, etag):
    harmless, card = twins()
    for headers in ({"Range": f"bytes={len(NOISE) + 70}-"}, {"Range": "bytes=10-"}, {}):
        url = origin.ranged(harmless, etag=etag)
        assert client.get(url).body == harmless
        origin.ranged(card, etag=etag, path=url.removeprefix(origin.base))
        assert CARD[200:300] not in received(client, url, headers)
        assert is_refused(client.get(url))


def test_a_second_reader_is_not_held(box, client, origin):
    document, _ = twins()
    url = origin.ranged(document)
    client.get(url)
    go_on = threading.Event()

    def stall(handler):
        handler.head({"Content-Length": len(document), "ETag": '"v1"'})
        handler.wfile.write(document[:200_000])
        go_on.wait(30)
        handler.wfile.write(document[200_000:])

    origin.script(stall, url.removeprefix(origin.base))
    reply = Client(box).open(url)
    start = reply.read(100_000)
    go_on.set()
    assert start + reply.read() == document
    reply.connection.close()


def test_a_remembered_scan_is_judged_in_each_zone(first_opinion_client, origin, first_opinion_model):
    client = first_opinion_client
    document = cbz([between(first_opinion_model, "neutral", "trusted")])
    url = origin.ranged(document)
    client.get(url)
    client.set("--zone", "trusted")
    reply = client.get(url)
    assert (reply.body, reply.headers["Cache-Control"], reply.headers["ETag"]) == (document, "no-store", None)
    client.set("--zone", "untrusted")
    for headers in ({}, {"Range": "bytes=500-"}, {"If-None-Match": '"v1"'}):
        assert is_refused(client.get(url, headers))


def test_software_passes_where_documents_are_blocked_and_a_disguise_does_not(box, client, origin):
    def passes(body, name, headers):
        return client.get(origin.serve(body, path=f"/{name}"), headers).body == body

    wheel = archive({"six/__init__.py": "", "six/card.png": CARD})
    game = archive({"level.json": "{}", "sky.png": PHOTO})
    client.get(origin.serve(b""))
    owner = client.join("teen")
    for setting in ("scan", "block"):
        box.change("profile", "set", owner, "--documents", setting)
        assert all(passes(APK, "game.apk", headers) for headers in (APP, BROWSER, {}))
        assert passes(wheel, "six.whl", {"User-Agent": "pip/24.0"}) and passes(wheel, "six.whl", BROWSER)
        assert passes(archive({"manifest.json": "{}", "skin.png": CARD}), "skins.mcpack", BROWSER)
        assert passes(docx([CARD]), "app.msix", {"User-Agent": "Microsoft-Delivery-Optimization/10.0"})
        assert passes(locked(game), "patch", APP) and passes(game, "assets.zip", SCRIPT)
        for headers in (BROWSER, SCRIPT, {}):
            assert not passes(cbz([CARD]), "comic.apk", headers)
            assert not passes(archive({"card.png": CARD}), "comic.apk", headers)
            assert not passes(APK, "comic.cbz", headers)
            assert passes(pdf([PHOTO]), "sheet.apk", headers) is (setting == "scan")
        assert not passes(APK, "game.apk", SCRIPT) and not passes(epub([CARD]), "book", APP)
        assert passes(game, "game.zip", BROWSER) is (setting == "scan")


def test_over_the_limit_an_archive_streams_and_a_book_needs_a_yes(box, client, origin):
    def endless(start):
        def respond(handler):
            handler.head({"Content-Length": 2 * 10**9})
            handler.wfile.write(start + NOISE)
            handler.close_connection = True

        return origin.script(respond)

    big = archive({"data.bin": NOISE})
    assert received(client, endless(big), BROWSER) == big + NOISE
    book = endless(pdf([PHOTO]))
    reply = client.get(book)
    assert is_refused(reply) and b"MB" in reply.body
    box.change("review", "fine", id_in(reply))
    assert received(client, book) == pdf([PHOTO]) + NOISE
    chunks = [big, *[bytes(2**22)] * (MAX_DOCUMENT_BYTES // 2**22 + 1)]
    assert client.get(origin.in_chunks(chunks, pause=0)).body == b"".join(chunks)
    client.logged(kind="document", reason="too large to check")
    assert is_refused(client.get(endless(archive({"card.png": CARD})), BROWSER))
    assert is_refused(client.get(origin.serve(locked_pdf())))
    client.logged(kind="document", reason="password")
    with closing(open_activity(box.state)) as log, closing(open_settings(box.state)) as settings:
        search = ActivitySearch("", box.device(client.address)["id"])
        entries = entry_page(log, search, load_policy(settings), None).entries
    whys = [entry.whys for entry in entries]
    assert ["An archive that is too large to check passed unchecked."] in whys
    assert ["It cannot be checked, as it needs a password."] in whys
    assert not any("This document is blocked." in each for each in whys)
    box.change("profile", "set", client.join("child"), "--documents", "block")
    assert is_refused(client.get(endless(big), BROWSER))


def test_a_locked_document_is_refused_except_on_an_allowed_site(box, client, origin):
    urls = {origin.serve(body): body for body in (locked_pdf(), locked(cbz([PHOTO])))}
    assert all(b"password" in client.get(url).body for url in urls)
    box.change("rule", "add", "allow", "localhost.", "--profile", client.join("teen"))
    assert all(client.get(url).body == body for url, body in urls.items())
    assert is_refused(client.get(origin.serve(pdf([CARD]))))


def test_a_damaged_document_comes_with_advice(client, origin):
    assert b"tell whoever sent it" in client.get(origin.serve(b"%PDF-1.7\n" + NOISE)).body


def ask_for(box, client, document_id):
    """Ask as the child does, and return the child and the waiting request."""
    child = Visitor(box, secure=False)
    child.address = client.address
    assert document_id in child.get("/ask").text
    assert child.post("/ask/document", {"id": document_id, "note": "For art"}).status == 303
    name = box.device(client.address)["name"]
    return child, next(row for row in box.json("request", "list") if row["device"] == name)


def test_a_child_asks_for_a_document_and_a_parent_lets_it_through(box, client, origin):
    document = cbz([fresh(CARD) for _ in range(12)])
    url = origin.ranged(document, path="/%3Cb%3Eart.cbz")
    client.get(origin.serve(b""))
    owner = client.join("teen")
    zone = box.device(client.address)["zone"]
    (document_id,) = {id_in(client.get(url, SCRIPT)) for _ in range(12)}
    assert client.logged(kind="document", action="replace")["count"] == 1
    assert box.device(client.address)["zone"] == zone
    row = next(row for row in box.json("review", "list") if row["id"] == document_id)
    assert (row["name"], row["has_thumbnail"]) == ("<b>art.cbz", True)
    assert Visitor(box, secure=False).post("/ask/document", {"id": document_id}).status == 400

    child, request = ask_for(box, client, document_id)
    assert "opens unchecked for everyone" in request["yes"]
    assert ". For the first hour, whoever was refused it" in request["yes"]
    assert "Give no time" in invoke(box.state, "request", "grant", request["id"], "--for", "1h").output
    box.change("request", "grant", request["id"])
    assert "<b>art.cbz from localhost has been let through" in words_of(
        child.get(f"/ask/document?id={document_id}").text
    )
    assert client.get(url, {"Range": "bytes=99-"}).body == document[99:]
    assert "Open <b>art.cbz" in words_of(child.get(f"/ask/document?id={document_id}&back={url}").text)
    assert "Blocked now" not in child.get("/ask").text
    box.change("profile", "set", owner, "--documents", "block")
    assert "all documents are blocked now" in child.get(f"/ask/document?id={document_id}").text
    box.change("profile", "set", owner, "--documents", "scan")
    box.change("review", "fine", document_id, "--undo")
    assert "Blocked now" in child.get("/ask").text
    assert is_refused(client.get(url))
    eventually(lambda: box.json("report", owner)["refused_documents"] == 1)
    assert "found pictures to hide in 1 document" in invoke(box.state, "report", owner).output


def test_a_yes_lifts_a_block_for_one_person_and_the_document_is_still_scanned(box, client, origin):
    sibling = Client(box)
    document = pdf([PHOTO])
    url = origin.ranged(document, path="/sheet.pdf")
    for each in (client, sibling):
        assert each.get(url).body == document
        box.change("profile", "set", each.join("child"), "--documents", "block")
    assert is_refused(client.get(url, {"If-None-Match": '"v1"'}))
    document_id = id_in(client.get(url, {"Range": "bytes=500-"}))
    child, request = ask_for(box, client, document_id)
    box.change("request", "grant", request["id"])
    words = words_of(child.get(f"/ask/document?id={document_id}").text)
    assert "will open if its pictures pass" in words and "Open sheet.pdf" not in words
    assert client.get(url).body == document and is_refused(sibling.get(url))
    origin.ranged(pdf([CARD]), path="/sheet.pdf")
    assert is_refused(client.get(url))


def test_a_long_hold_drips_a_few_bytes_and_no_picture(new_box, origin, tmp_path):
    executable = tmp_path / "impatient"
    executable.write_text(IMPATIENT)
    executable.chmod(0o755)
    with new_box(executable=str(executable)) as box:
        for document, is_harmless in zip(twins(), (True, False), strict=True):
            go_on = threading.Event()

            def stall(handler, document=document, go_on=go_on):
                handler.head({"Content-Length": len(document)})
                handler.wfile.write(document[:-1])
                go_on.wait(30)
                handler.wfile.write(document[-1:])

            reply = Client(box).open(origin.script(stall))
            start = reply.read(MAX_DRIPPED_BYTES)
            go_on.set()
            assert reply.headers["Cache-Control"] == "no-store"
            assert start + reply.read(len(document)) == (
                document if is_harmless else document[:MAX_DRIPPED_BYTES]
            )
            reply.connection.close()


def test_a_yes_covers_new_copies_for_an_hour_and_for_whoever_was_refused(box, client, origin):
    url = origin.script(lambda handler: handler.reply(cbz([fresh(CARD)])))
    document_id = id_in(client.get(url))
    box.change("review", "fine", document_id)
    assert client.get(url).status == 200
    assert is_refused(Client(box).get(url)) and is_refused(client.get(origin.serve(cbz([fresh(CARD)]))))
    box.change("review", "fine", document_id, "--undo")
    assert is_refused(client.get(url))
    passed = PassedDocument("localhost", 100, "Sam")
    assert not passed.covers_new_copies(100 + NEW_COPY_SECONDS) and not passed.covers_new_copies(99)


def test_review_lists_a_file_once_whatever_refused_it(box, client, origin):
    url = origin.serve(pdf([CARD]), path="/twice.pdf")
    client.get(url)
    owner = client.join("child")
    for setting in ("scan", "block", "scan"):
        box.change("profile", "set", owner, "--documents", setting)
        latest = id_in(client.get(url))
        assert ("documents" in box.json("explain", client.address, "school.test")) is (setting == "block")
    assert [row["id"] for row in box.json("review", "list") if row.get("name") == "twice.pdf"] == [latest]


def test_a_document_that_a_form_made_has_no_link_back(client, origin):
    url = origin.serve(pdf([CARD]))
    posted = client.get(url, method="POST", body=b"term=3")
    assert is_refused(posted) and b"back=http" not in posted.body
    assert b"back=http" in client.get(url).body
