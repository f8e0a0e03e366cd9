import asyncio
import os
import random
import sys
from itertools import pairwise
from subprocess import PIPE

import psutil
import pytest
import pytest_asyncio
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from hearthgate.policy.document_scans import Fault, Package
from hearthgate.policy.documents import judge_document
from hearthgate.policy.pictures import ZoneChoice
from hearthgate.policy.zones import Zone
from hearthgate.scan import documents
from hearthgate.scan.document_limits import MAX_DOCUMENT_BYTES, MAX_PICTURE_BYTES, MAX_PICTURES
from hearthgate.scan.process import Subprocess
from hearthgate.scan.protocol import DocumentRead, NextStep, OpenDocument, PictureFound, WorkerReady
from hearthgate.scan.recent import RecentPictures
from hearthgate.scan.sandboxed.documents.boxes import Box, joined
from hearthgate.scan.sandboxed.documents.reading import Reading
from hearthgate.scan.sandboxed.documents.sampling import spread
from hearthgate.scan.scanner import Scanner, digest_of
from hearthgate_models.cards import UNSAFE_CARDS, card
from tests.support.documents import FULL_PAGE, SMALL_FIGURE, Pdf, archive, cbz, locked, locked_pdf, pdf
from tests.support.odd_documents import BOMBS, RGB, WAYS, as_jbig2
from tests.support.pictures import CARD, PHOTO, between, encode, fresh, image
from tests.support.without import LANDLOCK, without

WORKER = "hearthgate.scan.sandboxed.documents.main"
shares_the_scanner = pytest.mark.asyncio(loop_scope="module")
recent = RecentPictures()


def processes(module):
    listed = psutil.process_iter(["ppid", "cmdline"])
    return {
        one for one in listed if one.info["ppid"] == os.getpid() and module in (one.info["cmdline"] or ())
    }


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def scanner(model):
    running = Scanner(model, workers=1, recent=recent)
    await running.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(documents, "STEP_SECONDS", 100)  # A busy machine must not change a result.
        yield running
    await running.stop()
    assert not processes(WORKER)


async def scan(scanner, document):
    return await scanner.scan_document(document, await digest_of(document))


def judge(scanner, found, zone=Zone.TRUSTED):
    return judge_document(found, "example.com", ZoneChoice(zone, zone), scanner.manifest)


def extracted(document):
    """The places and the pictures that a worker would hand over, and its result."""
    reading = Reading(document)
    return [(step.place, data) for step, data in reading.steps() if data], reading.result()


def figure(number, side=64):
    drawn = image(PHOTO).resize((side, side))
    ImageDraw.Draw(drawn).text((4, 4), str(number))
    return drawn


@shares_the_scanner
@pytest.mark.parametrize("make", WAYS.values(), ids=WAYS)
async def test_a_card_refuses_a_document_however_it_is_shown_and_a_photo_does_not(scanner, make):
    assert judge(scanner, await scan(scanner, make(CARD))).blocked
    harmless = await scan(scanner, make(PHOTO))
    assert harmless.pictures and not harmless.unread
    assert not judge(scanner, harmless, Zone.NEUTRAL).blocked


def test_a_jbig2_scan_is_drawn():
    bilevel = Image.new("1", (400, 400))
    bilevel.paste(1, (0, 0, 200, 400))
    [(_, drawn)], _ = extracted(as_jbig2(bilevel))
    assert [image(drawn).getpixel((x, 200)) for x in (100, 300)] == [(0, 0, 0), (255, 255, 255)]


@shares_the_scanner
async def test_one_card_is_found_on_page_137_of_300_among_small_figures(scanner):
    made = Pdf()
    for number in range(1, 301):
        figures = [(made.image(figure(2 * number + n)), f"72 0 0 72 {72 + 100 * n} 40") for n in (0, 1)]
        made.showing(*figures, *([(made.image(CARD), FULL_PAGE)] if number == 137 else []))
    found = await scan(scanner, made.save())
    assert not found.is_complete
    for zone in Zone:
        worst = judge(scanner, found, zone).worst
        assert worst.place == "page 137"
        assert image(recent.thumbnail(worst.id)).size == (224, 224)


@shares_the_scanner
@pytest.mark.parametrize("name", UNSAFE_CARDS)
async def test_a_document_that_is_mostly_small_cards_is_refused(scanner, name):
    made = Pdf()
    for picture in [card(name)] * 6 + [figure(number) for number in range(3)]:
        made.showing((made.image(picture), SMALL_FIGURE))
    assert judge(scanner, await scan(scanner, made.save())).blocked


def test_more_pictures_than_the_budget_are_sampled_from_end_to_end():
    pictures, result = extracted(cbz([encode(Image.new("1", (300, 300)))] * 1000))
    pages = sorted(int(place.removesuffix(".png")) for place, _ in pictures)
    assert len(pages) == MAX_PICTURES and not result.is_complete
    assert max(after - before for before, after in zip([0, *pages], [*pages, 1000], strict=True)) <= 4


def test_a_picture_on_every_page_is_drawn_twice():
    pictures, result = extracted(pdf([PHOTO] * 30))
    assert sorted(place for place, _ in pictures) == ["page 1", "page 30"] and result.is_complete


@shares_the_scanner
async def test_a_picture_in_a_document_gets_a_second_opinion(scanner, first_opinion_model):
    doubtful = cbz([between(first_opinion_model, "neutral", "trusted")])
    # While the second network is starting, a scan may go without it, and is then not answered from the cache.
    while not (found := await scan(scanner, doubtful)).pictures[0].scan.is_settled:
        await asyncio.sleep(0.02)
    assert not judge(scanner, found, Zone.UNTRUSTED).blocked


def broken_image():
    made = Pdf()
    return made.showing((made.coded_image((300, 300), f"{RGB}/Filter/JPXDecode", b"no"), FULL_PAGE)).save()


FAULTS = {
    "locked PDF": (locked_pdf, Fault.ENCRYPTED),
    "locked archive": (lambda: locked(cbz([PHOTO])), Fault.ENCRYPTED),
    "locked PDF in an archive": (lambda: archive({"a": locked_pdf()}), Fault.ENCRYPTED),
    "cut archive": (lambda: cbz([PHOTO])[:-40], Fault.DAMAGED),
    "no PDF": (lambda: b"%PDF-1.7\nnothing", Fault.DAMAGED),
    "broken image": (broken_image, Fault.DAMAGED),
    "broken picture": (lambda: cbz([PHOTO, encode(image(CARD), "AVIF")[:-99]]), Fault.DAMAGED),
    "large picture": (lambda: cbz([CARD + bytes(MAX_PICTURE_BYTES)]), Fault.OVER_LIMIT),
    "large document": (lambda: bytes(MAX_DOCUMENT_BYTES + 1), Fault.OVER_LIMIT),
}


@shares_the_scanner
@pytest.mark.parametrize(("make", "fault"), FAULTS.values(), ids=FAULTS)
async def test_what_cannot_be_read_has_a_typed_cause(scanner, make, fault):
    assert (await scan(scanner, make())).unread.fault is fault


@shares_the_scanner
async def test_a_locked_member_hides_no_other(scanner):
    found = await scan(scanner, locked(cbz([PHOTO, CARD])))
    assert found.unread.fault is Fault.ENCRYPTED
    assert judge(scanner, found).worst.place == "002.png"


@shares_the_scanner
@pytest.mark.parametrize(("make", "cause"), BOMBS.values(), ids=BOMBS)
async def test_a_bomb_is_named_and_costs_the_pool_no_worker(scanner, make, cause):
    found = await scan(scanner, make())
    assert found.unread.fault is Fault.BOMB and cause in found.unread.why
    assert scanner.pool.last_failure is None


PACKAGES = {
    Package.ANDROID: {"AndroidManifest.xml": b"\3\0\x08\0", "classes.dex": b"dex\n"},
    Package.APPLE: {"Payload/A.app/Info.plist": "a", "Payload/A.app/_CodeSignature/CodeResources": "a"},
    Package.JAVA: {"META-INF/MANIFEST.MF": "a", "a/A.class": b"\xca\xfe\xba\xbe"},
    Package.PYTHON: {"a-1.dist-info/WHEEL": "Wheel-Version: 1.0", "a-1.dist-info/RECORD": "a"},
    Package.EXTENSION: {"manifest.json": "{}", "popup.js": "a"},
    Package.GAME: {"pack.mcmeta": "{}", "assets/a.json": "{}"},
}


@shares_the_scanner
@pytest.mark.parametrize(("package", "members"), PACKAGES.items(), ids=PACKAGES)
async def test_a_package_is_recognised_but_its_members_smuggle_nothing(scanner, package, members):
    assert (await scan(scanner, archive(members))).package is package
    assert (await scan(scanner, archive(dict([min(members.items())])))).package is None
    assert judge(scanner, await scan(scanner, archive({**members, "1.png": CARD, "2.png": PHOTO}))).blocked


@shares_the_scanner
async def test_a_document_is_read_once(scanner):
    document = cbz([fresh(PHOTO)])
    first, *others = await asyncio.gather(*(scan(scanner, document) for _ in range(4)))
    assert all(other is first for other in others)
    assert scanner.cached_document(await digest_of(document)) is first
    scanner.forget_scores()
    assert scanner.cached_document(await digest_of(document)) is None


@shares_the_scanner
async def test_a_pages_pictures_go_before_a_documents(scanner, monkeypatch):
    page, finished, submit, finish = [], [], scanner.pool.submit, scanner.pool.finish

    async def load(picture):
        await scanner.scan(picture, await digest_of(picture))

    def load_a_page_too(queued):
        if queued.is_background and not page:
            page.extend(asyncio.create_task(load(fresh(PHOTO))) for _ in range(6))
        submit(queued)

    monkeypatch.setattr(scanner.pool, "submit", load_a_page_too)
    monkeypatch.setattr(
        scanner.pool, "finish", lambda job, outcome: (finished.append(job), finish(job, outcome))
    )
    await scan(scanner, cbz([fresh(PHOTO) for _ in range(6)]))
    await asyncio.gather(*page)
    assert [job.is_background for job in finished[7:]] == [True] * 5


@shares_the_scanner
async def test_a_stuck_document_worker_is_ended_and_that_is_not_remembered(scanner, monkeypatch):
    await scan(scanner, cbz([fresh(PHOTO)]))
    stuck, document = processes(WORKER), cbz([fresh(CARD)])
    for process in stuck:
        process.suspend()
    with monkeypatch.context() as patch:
        patch.setattr(documents, "STEP_SECONDS", 0.05)
        for _ in stuck:
            assert "to open" in (await scan(scanner, document)).unread.why
    assert not processes(WORKER)
    assert judge(scanner, await scan(scanner, document)).blocked


@shares_the_scanner
async def test_running_out_of_time_passes_nothing_on_too_few_pictures(scanner, monkeypatch):
    monkeypatch.setattr(documents, "SAMPLE_SECONDS", 0)
    document = cbz([fresh(PHOTO) for _ in range(3)])
    assert (await scan(scanner, document)).unread.fault is Fault.SCANNER_FAILED


@shares_the_scanner
async def test_an_idle_document_worker_ends_and_no_other_has_loaded_pdfium(scanner, monkeypatch):
    monkeypatch.setattr(documents, "IDLE_SECONDS", 0)
    await scan(scanner, pdf([PHOTO, None, None]))
    while processes(WORKER):
        await asyncio.sleep(0.02)
    [worker] = processes("hearthgate.scan.sandboxed.main")
    assert not [mapped for mapped in worker.memory_maps() if "pdfium" in mapped.path]


async def test_with_seccomp_alone_every_document_is_read_the_same():
    command = [*without(*LANDLOCK), sys.executable, "-m", WORKER]
    process = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE)
    worker = Subprocess(process)
    try:
        assert await worker._read_reply() == (WorkerReady(is_sandboxed=True), b"")
        for name, make in WAYS.items():
            document, pictures = make(CARD), []
            step, data = await worker.ask(OpenDocument(), document)
            while not isinstance(step, DocumentRead):
                pictures += [(step.place, image(data).size)] if isinstance(step, PictureFound) else []
                step, data = await worker.ask(NextStep())
            expected, result = extracted(document)
            assert (pictures, step) == ([(place, image(data).size) for place, data in expected], result), name
    finally:
        await worker.stop()


def test_a_members_name_is_cut_and_has_no_control_characters():
    [(place, _)], _ = extracted(archive({"a" * 5000 + "\n\x1b\u202e.png": CARD}))
    assert place.endswith("a.png") and len(place) <= 120


def test_damage_anywhere_gives_a_result():
    chance, faults = random.Random(1), set()
    small = encode(figure(1))
    for whole in (archive({"a": small, "b": cbz([small])}), pdf([small])):
        for _ in range(150):
            damaged = bytearray(whole)
            for _ in range(4):
                damaged[chance.choice([-1, 1]) * chance.randrange(400)] = chance.randrange(256)
            _, result = extracted(bytes(damaged))
            faults.add(result.unread and result.unread.fault)
    assert {None, Fault.DAMAGED} <= faults


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(0, 600))
def test_spread_takes_each_item_once(count):
    assert sorted(spread(range(count))) == list(range(count))


@settings(derandomize=True, max_examples=30, deadline=None)
@given(*[st.sets(st.integers(1, 99), max_size=8)] * 2, st.randoms())
def test_a_box_that_is_cut_anywhere_is_joined_again(across, down, chance):
    xs, ys = ([0, *sorted(5 * cut for cut in cuts), 500] for cuts in (across, down))
    pieces = [Box(left, top, right, bottom) for left, right in pairwise(xs) for top, bottom in pairwise(ys)]
    chance.shuffle(pieces)
    assert joined(pieces) == [Box(0, 0, 500, 500)]
