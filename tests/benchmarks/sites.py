"""False alarms on real pages, each taken for a whole site's front page, and what scoring costs."""

import time
from collections import Counter

from hearthgate.content.page_text import score_page
from hearthgate.policy.site_scores import PAGE_WEIGHT, Evidence, NavigationSource, Observation


def run(lab):
    pages = [path.read_bytes() for path in lab.pages.rglob("*.html") if path.is_file()]
    verdicts, start = Counter(), time.thread_time()
    for page in pages:
        text, evidence = score_page(page), Evidence()
        evidence.add_page("", Observation(text.score, PAGE_WEIGHT * text.amount, 1, NavigationSource.FRONT))
        verdicts[evidence.verdict("a.test", 1).rating(1)] += 1
    lab.figure("CPU ms to score a page for the first time", 1000 * (time.thread_time() - start) / len(pages))
    lab.figure(f"Blocked, of {len(pages):,} pages", verdicts["adult"])
    lab.figure("Made stricter, %", 100 * verdicts["doubtful"] / len(pages))
