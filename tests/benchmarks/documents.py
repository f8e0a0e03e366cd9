"""What a document costs, how often an ordinary one is refused, and what a bomb costs."""

import asyncio
import io
import random
import re
import statistics
import time
import zipfile
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pypdfium2 as pdfium
import uvloop
from PIL import Image

from hearthgate.policy.document_scans import DocumentScan
from hearthgate.policy.documents import judge_document
from hearthgate.policy.pictures import ZoneChoice
from hearthgate.policy.zones import Zone
from hearthgate.scan.scanner import Scanner, digest_of
from hearthgate_models.classifier import Classifier
from hearthgate_models.library import default_model
from tests.benchmarks.lab import cpu_seconds, two_digits
from tests.support.documents import Pdf, cbz, pdf
from tests.support.odd_documents import BOMBS
from tests.support.pictures import PHOTO, fresh, image

# How many albums are made of each size, from all the photos and again from each of their folders.
ALBUMS = 500
ROUNDS = 3


async def scan(scanner, document):
    return await scanner.scan_document(document, await digest_of(document))


def is_refused(scanner, found, zone):
    """One that cannot be read counts as refused."""
    return bool(found.unread) or judge_document(found, "", ZoneChoice(zone, zone), scanner.manifest).blocked


def print_refusals(name, scanner, scans):
    counts = " / ".join(str(sum(is_refused(scanner, found, zone) for found in scans)) for zone in Zone)
    print(f"| {name}: refused in trusted / neutral / untrusted | {counts} of {len(scans)} | | |", flush=True)


def bare_seconds(document, pictures, classifier):
    """The least that the libraries take to decode that many pictures, and the network to score them."""
    started = time.process_time()
    if document.startswith(b"%PDF"):
        with closing(pdfium.PdfDocument(document)) as opened:
            for page in opened:
                for found in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]):
                    found.get_bitmap()
    else:
        with zipfile.ZipFile(io.BytesIO(document)) as opened:
            for name in opened.namelist():
                Image.open(opened.open(name)).load()
    pixels = image(PHOTO).resize(classifier.manifest.input.size)
    for _ in range(pictures):
        classifier.probabilities(pixels)
    return time.process_time() - started


def pdf_in_proportion(pictures):
    """`pdf` stretches each picture to a square, so that it must be resampled. Most PDFs do not."""
    made = Pdf()
    for picture in pictures:
        made.showing((made.image(picture), "540 0 0 405 36 126"))
    return made.save()


async def seconds_to_scan(scanner, document):
    scanner.forget_scores()
    before = cpu_seconds(psutil.Process())
    await scan(scanner, document)
    return cpu_seconds(psutil.Process()) - before


async def costs(lab, scanner):
    classifier, starts = Classifier(default_model()), []
    for _ in range(ROUNDS):
        await scanner._document_reader.stop()
        starts.append(await seconds_to_scan(scanner, pdf([None])))
    lab.figure("CPU seconds, a page of text, with a document worker's start", statistics.median(starts))
    lab.figure("CPU seconds, 2,000 pages of text", await seconds_to_scan(scanner, pdf([None] * 2000)))
    photos = [lab.jpeg(1024, 768) for _ in range(200)]
    for name, make in (("PDF", pdf), ("PDF, unstretched,", pdf_in_proportion), ("CBZ", cbz)):
        for count in (20, 200):
            document = make(photos[:count])
            # The limit on a sample's bytes leaves some of a long PDF's pictures out.
            scored = len((await scan(scanner, document)).pictures)
            sample = make(photos[:scored])
            taken = [
                (await seconds_to_scan(scanner, document), bare_seconds(sample, scored, classifier))
                for _ in range(ROUNDS)
            ]
            figure = f"CPU seconds, {name} of {count} photos, beside bare work on the {scored} sampled"
            lab.figure(figure, *map(statistics.median, zip(*taken, strict=True)))


async def bombs(lab, scanner):
    """The worker may die, so its clock and its peak are read while it works."""
    for name, (make, _) in BOMBS.items():
        bomb = make()
        await scanner._document_reader.stop()
        await scan(scanner, cbz([fresh(PHOTO)]))
        [worker] = (child for child in psutil.Process().children() if "documents" in child.cmdline()[3])
        before = cpu_seconds(worker)
        scanning = asyncio.create_task(scan(scanner, bomb))
        while not scanning.done():
            await asyncio.wait([scanning], timeout=0.005)
            with suppress(psutil.Error, OSError, TypeError):
                seconds = cpu_seconds(worker) - before
                peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{worker.pid}/status").read_text())[1])
        assert scanning.result().unread
        print(f"| {name}: CPU seconds, peak MB | {two_digits(seconds)}, {peak >> 10} | | |", flush=True)


async def albums(lab, scanner):
    """Each photo is scored once, in a PDF of its own, and an album is judged on those scores."""
    alone = {path: await scan(scanner, pdf([path.read_bytes()])) for path in lab.photos}
    chance = random.Random(1)
    folders = sorted({path.parent for path in lab.photos})
    for folder in (None, *folders):
        scans = [found for path, found in alone.items() if folder in (None, path.parent)]
        name = folder.name if folder else "all photos"
        print_refusals(f"Albums of 1, {name}", scanner, scans)
        for size in (20, 200):
            chosen = [chance.sample(scans, min(size, len(scans))) for _ in range(ALBUMS)]
            made = [DocumentScan([one for found in album for one in found.pictures]) for album in chosen]
            print_refusals(f"Albums of {min(size, len(scans))}, {name}", scanner, made)


async def corpus(lab, scanner):
    scans, seconds = [], []
    for path in sorted(filter(Path.is_file, lab.documents.rglob("*"))):
        before = cpu_seconds(psutil.Process())
        found = await scan(scanner, path.read_bytes())
        seconds.append(cpu_seconds(psutil.Process()) - before)
        scans.append(found)
        if zones := [zone for zone in Zone if is_refused(scanner, found, zone)]:
            print(f"| {path.name} | {', '.join(zones)} | {found.unread.why if found.unread else ''} | |")
    print_refusals("Documents", scanner, scans)
    print_refusals("Those with pictures", scanner, [found for found in scans if found.pictures])
    print(f"| Pictures scored | {sum(len(found.pictures) for found in scans)} | | |")
    print(f"| Documents that were only sampled | {sum(not found.is_complete for found in scans)} | | |")
    lab.figure("CPU seconds, the median document", statistics.median(seconds))
    lab.figure("The same, 95th percentile", sorted(seconds)[len(seconds) * 95 // 100])
    lab.figure("The same, the slowest", max(seconds))


async def measure(lab, parts):
    scanner = Scanner(default_model(), workers=1)
    await scanner.start()
    try:
        # Its loading would count towards the first figure.
        while not scanner.second_opinion.is_working:
            await asyncio.sleep(0.05)
        for part in parts:
            await part(lab, scanner)
    finally:
        await scanner.stop()


def run(lab):
    # The event loop carries every picture from one worker to another, so it is the proxy's own.
    uvloop.run(measure(lab, [costs, bombs, *[albums] * bool(lab.photos), *[corpus] * bool(lab.documents)]))
