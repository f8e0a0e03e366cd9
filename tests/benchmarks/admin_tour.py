"""One use of every page, form, API call and command, in an order in which each has something to work on."""

import re

from hearthgate_models.library import current_model
from tests.benchmarks.households import DOCUMENT_ID
from tests.moving_in.exports import adguard
from tests.scan.coral.stand_ins import compiled_file, network_of
from tests.support.admin import PASSWORD
from tests.support.destinations import MAIL_ACCOUNT

# What the tour leaves out, by why. Each entry is the start of a route or of a command.
LEFT_OUT = {
    "it is only for a box that has no household yet": (
        *("GET /start", "POST /start", "GET /restore", "POST /restore"),
        *("setup-code", "start-over", "first-boot"),
    ),
    "it needs root, and a real network or installation": (
        *("POST /network/confirm", "network apply", "network confirm"),
        *("update check", "update apply", "update rollback"),
    ),
    "its time is the model's, or that of a training": (
        *("POST /learn/", "learn setup", "learn clusters", "learn mark", "learn teach", "learn widen"),
        *("learn release", "learn remove", "learn train", "learn rollback"),
        *("audit", "scan", "model import", "model build", "model use", "model calibrate", "model compile"),
        "model bench",
    ),
    "it never ends": ("serve",),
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
READING_COMMANDS = """
    --help; status; doctor; device list; profile list; rule list; list show; list skipped list1; service list
    category list; category offers; request list; exception list; stay-open list; allow-only list Person1
    site list; review list; review passed; broken; report Person1; explain device1 example.com
    explain Person1 youtube.com; log; log --device device7 --blocked; log --search nothing; dns status
    dns names; dns record list; dns forward list; dhcp leases; dhcp fixed list; away list; away status
    network show; network ports; network plan; notify list; notify show; setting list; token list; learn list
    learn status; model show; ca export; completion bash; update is-night
"""
WRITING_COMMANDS = """
    profile add Visitor; profile set Person1 --youtube off; profile schedule Person1 bedtime 21:00-7:00
    profile budget Person1 45m --service roblox; profile remove Visitor; device set device2 --zone neutral
    device review device2; device merge device14 device9; device forget device15; pause --everyone
    extra-time Person1; resume --everyone; request grant 4; request decline 5; rule add block example.net
    rule add allow *.static.example.*; rule remove example.net; service set exempt spotify
    exception undo service-0-spotify; category set block video; category accept Person2 --preset young-child
    category dismiss Person2; category source games {list}; list add {list} --title More; list update More
    list switch More off --profile Person1; list remove More; list restore-defaults; stay-open add whatsapp
    stay-open remove whatsapp; allow-only on Person1; allow-only add Person1 maps.example.org
    allow-only remove Person1 maps.example.org; allow-only off Person1; dns off; dns on
    dns record add tv.lan 10.0.6.3; dns record remove tv.lan; dns forward add work.lan 127.0.0.1:1
    dns forward remove work.lan; dhcp range 10.0.10.1 10.0.11.1; dhcp fixed add device21 10.0.6.4
    dhcp fixed remove device21; away set --silence-hours 6; away add device1 --replace; away remove device1
    away off; network set inline --address 10.0.0.1/20; notify add {hook} --name Hook; notify test Hook
    notify set --off devices; notify remove Hook; review fine {picture}; site forget example.com
    setting set when-down allow; token create spare; token revoke spare; model add-compiled {compiled}
    backup {backup} --passphrase {passphrase}; import {export} --yes; upkeep; clear-history --yes
    restore {backup} --passphrase {passphrase}; password reset; ca rotate --yes
"""
_PASSPHRASE = "a-long-passphrase"


def tour_site(site, household, hook, mailbox):
    """Use all of the site, except what would leave the commands nothing to work on."""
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
    site.upload("/coral/upload", "compiled", _compiled(site.state))
    site.send("/coral/remove")
    _tour_alerts(site, hook, mailbox)
    _tour_import(site, household)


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
    secrets = f"current={PASSWORD}&passphrase={_PASSPHRASE}"
    backup = site.send("/settings/backup", f"{secrets}&again={_PASSPHRASE}").body
    site.upload("/import", "export", _export(household))
    preview = re.search(r'name="preview" value="(\w+)"', site.read("/import?with=preview").text)[1]
    site.send("/import/confirm", f"preview={preview}")
    site.send("/import/cancel")
    site.send("/settings/tokens", f"name=spare&current={PASSWORD}")
    site.send("/settings/tokens/revoke", "name=spare")
    site.send("/settings/password", f"current={PASSWORD}&password={PASSWORD}&again={PASSWORD}")
    site.sign_in()
    site.upload("/settings/restore", "backup", backup, secrets)
    site.sign_in()


def finish_tour_of_site(site):
    site.send("/away/off")
    site.send("/settings/clear-history")
    site.send("/logout")


def tour_commands(terminal, household, hook):
    files = {"list": household.list_text().encode(), "export": _export(household)}
    files |= {"compiled": _compiled(terminal.state), "backup": b""}
    values = {"hook": hook.url, "picture": "f" * 32, "passphrase": _PASSPHRASE}
    for name, content in files.items():
        values[name] = terminal.state / f"{name}.given"
        values[name].write_bytes(content)
    for kind, lines in (("reading command", READING_COMMANDS), ("writing command", WRITING_COMMANDS)):
        for line in re.split("[;\n]", lines.strip()):
            terminal.run(kind, line.strip(), values)


def _export(household):
    return adguard(user_rules=household.written_rules(), dns={}, dhcp={}).encode()


def _compiled(state):
    return compiled_file(network_of(current_model(state)))
