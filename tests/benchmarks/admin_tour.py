"""One use of every page, form and API call, in an order in which each has something to work on."""

import re

from tests.benchmarks.households import DOCUMENT_ID
from tests.benchmarks.tours import PASSPHRASE, compiled_model, export_of
from tests.support.admin import PASSWORD
from tests.support.destinations import MAIL_ACCOUNT

LEFT_OUT = {
    "it is for a box that has no household yet": (
        "GET /start",
        "POST /start",
        "GET /restore",
        "POST /restore",
    ),
    "it needs root, and a real network": ("POST /network/confirm",),
    "it needs learning's network, or what that has taught": ("POST /learn/",),
}
PAGES = """
    / /?span=week /devices /devices/1 /profiles /profiles/1 /profiles/5 /review /broken /sites /sites?q=a
    /rules /rules?q=a /services /categories /adults /lists /lists/skipped?list=3 /dns /dns/local
    /dns/why?site=youtube.com /alerts /away /coral /learn /network /welcome /settings /import /login
    /activity /activity?type=AAAA /activity?q=nothing /activity?device=7&blocked=on
    /activity?day=yesterday&time=evening /activity?day=yesterday&q=nothing
    /activity.csv?device=7&day=yesterday /profiles/1/report /profiles/1/report?day=today
    /setup /setup/card /setup/photo /setup/hearthgate.mobileconfig /proxy.pac /ask /ask?site=a.test /time
"""
API_READS = """
    /api/status /api/devices /api/devices/device1 /api/dns /api/blocking /api/alerts /api/categories
    /api/stay-open /api/profiles/Person1/report /api/profiles/Person1/budgets /api/profiles/Person1/schedule
    /api/profiles/Person1/categories /api/profiles/Person1/allow-only /metrics
"""
# Each is a path and its fields, as a query string.
FORMS = f"""
    /setup/enrol
    /ask site=homework.example.org
    /ask/document id={DOCUMENT_ID}
    /time subject=youtube
    /requests/2 answer=always
    /requests/3 answer=no
    /requests/1 answer=always
    /review/fine picture={DOCUMENT_ID}&undo=yes
    /rules kind=block&site=example.com
    /rules kind=allow&site=*.cdn.example.*
    /rules/1/remove
    /services roblox=block
    /categories social=block&ai=block
    /profiles/1/offer answer=dismiss
    /adults category-ads=on
    /adults/off
    /lists source=https://lists.test/more.txt&kind=block
    /lists/update
    /lists/4/remove
    /profiles name=Newcomer&preset=teen
    /profiles/1 youtube=off
    /profiles/1/pass-apps
    /exceptions/undo key=profile-1-apps
    /profiles/1/schedule bedtime-0-start=22:45
    /profiles/1/budgets budget-online--0=9000
    /profiles/1/budgets/set subject=minecraft&seconds=900
    /stay-open name=school.example.org
    /profiles/3/allow-only on=true
    /allow-only/add person=3&name=stories.example.org
    /allow-only/remove person=3&name=stories.example.org
    /profiles/1/time action=pause
    /devices/1/time action=extra
    /everyone/time action=pause
    /everyone/time action=resume
    /devices/2 profile=Person3
    /devices/2/review minutes=10
    /devices/12/merge into=7
    /devices/13/forget
    /welcome name-1=device1
    /addresses/range first=10.0.10.1&last=10.0.12.1
    /addresses/fixed device=20&address=10.0.6.1
    /addresses/fixed/remove mac=10.0.6.1
    /dns/local/records name=nas.lan&value=10.0.6.2
    /dns/local/records/remove name=nas.lan&value=10.0.6.2
    /dns/local/forwards zone=office.lan&server=127.0.0.1:1
    /dns/local/forwards/remove zone=office.lan&server=127.0.0.1:1
    /away port=51999
    /away/silence silence=12
    /away/add device=1
    /away/check
    /away/remove device=2
    /sites/forget host=example.com
    /sites/forget-unlisted
    /alerts site-names=on
    /settings time-zone=Europe/London
    /settings/updates/check
    /network way=inline&lan=eth2
    /network/dismiss
    /coral/retry
    /profiles/4/remove
"""
API_WRITES = {
    "/api/blocking": {"on": True},
    "/api/alerts": {"quiet_hours": "22:00-07:00"},
    "/api/devices/device1/zone": {"zone": "untrusted"},
    "/api/devices/device1/pause": {"paused": True},
    "/api/categories/chat": {"setting": "block"},
    "/api/stay-open": {"name": "facetime", "open": True},
    "/api/profiles/Person1/categories/games": {"setting": "block"},
    "/api/profiles/Person1/budgets": {"minutes": 30, "service": "netflix"},
    "/api/profiles/Person1/schedule": {"period": "homework", "hours": "17:00-18:00"},
    "/api/profiles/Person2/allow-only": {"on": True},
    "/api/profiles/Person2/chosen": {"name": "atlas.example.org", "chosen": True},
}


def tour_site(site, household, hook, mailbox):
    for path in [*PAGES.split(), *API_READS.split(), f"/ask/document?id={DOCUMENT_ID}"]:
        site.read(path)
    site.read(re.search(r"/review/\w+\.jpg", site.get("/review").text)[0])
    app = re.search(r'action="(/broken/\d+)".*?(site\d+\.test)', site.get("/broken").text, re.S)
    site.send(app[1], f"app={app[2]}&mend=never-intercept&hosts=www.{app[2]}")
    site.send(f"/devices/{household.size['devices'] + 1}/admit", "mode=pictures")
    for line in FORMS.strip().splitlines():
        site.send(*line.split())
    for path, values in API_WRITES.items():
        site.call(path, values)
    site.take_up_update()
    site.send("/settings/updates/apply")
    site.upload("/coral/upload", "compiled", compiled_model(site.state))
    site.send("/coral/remove")
    _tour_alerts(site, hook, mailbox)
    _tour_import(site, household)
    for path in ("/away/off", "/settings/clear-history", "/logout"):
        site.send(path)


def _tour_alerts(site, hook, mailbox):
    site.send("/alerts/other", f"url={hook.url}")
    site.send("/alerts/ntfy", f"server=http://{hook.address}&topic=a-long-secret-topic")
    site.send("/alerts/email", f"account={MAIL_ACCOUNT.replace('+', '')}&server={mailbox.address}&plain=on")
    site.send("/alerts/1/test")
    for number in (1, 2, 3):
        site.send(f"/alerts/{number}/remove")
    site.call("/api/alerts/destinations", {"url": hook.url})
    site.call("/api/alerts/destinations/4/test")
    site.call("/api/alerts/destinations/4/remove")


def _tour_import(site, household):
    """The settings are put back afterwards, since the import doubles the rules."""
    secrets = f"current={PASSWORD}&passphrase={PASSPHRASE}"
    backup = site.send("/settings/backup", f"{secrets}&again={PASSPHRASE}").body
    site.upload("/import", "export", export_of(household))
    preview = re.search(r'name="preview" value="(\w+)"', site.read("/import?with=preview").text)[1]
    site.send("/import/confirm", f"preview={preview}")
    site.send("/import/cancel")
    site.send("/settings/tokens", f"name=spare&current={PASSWORD}")
    site.send("/settings/tokens/revoke", "name=spare")
    site.send("/settings/password", f"current={PASSWORD}&password={PASSWORD}&again={PASSWORD}")
    site.sign_in()
    site.upload("/settings/restore", "backup", backup, secrets)
    site.sign_in()
