"""Apprise in its subprocess, against real servers."""

import asyncio
import json
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import psutil
import pytest
from apprise import AppriseAttachment

from hearthgate.alerts import sender
from hearthgate.alerts.addresses import email_url, ntfy_url, suggested_topic
from hearthgate.alerts.courier import _asset, deliver
from hearthgate.alerts.sender import send
from hearthgate.alerts.wording import Message
from hearthgate.errors import UserError
from hearthgate.policy.alerts import Delivery
from tests.support.box import _command_line
from tests.support.destinations import MAIL_ACCOUNT, MAIL_PASSWORD, SECRET, silent_server, web_hook

MESSAGE = Message("Hearthgate: A test", "Zoë says: <img src=x> *now* \\n :smile:")


async def test_ntfy_takes_a_message_over_tls_as_plain_text_with_no_icon(internet_ca, trusting):
    with web_hook(internet_ca.issue_cert("127.0.0.1")) as hook:
        receipt = await send(ntfy_url(f" {SECRET} ", f"HTTPS://{hook.address}/", "tk_a+b/c"), MESSAGE)
    assert (receipt.delivery, receipt.service) == (Delivery.SENT, "ntfy")
    (message,) = hook.messages
    assert message.payload == {"topic": SECRET, "title": MESSAGE.title, "message": MESSAGE.body}
    assert message.headers["Authorization"] == "Bearer tk_a+b/c"
    assert not {"X-Icon", "X-Markdown"} & set(message.headers)


async def test_email_goes_over_starttls_with_any_password_and_markup_stays_text(mailbox, trusting):
    url = email_url(f" {MAIL_ACCOUNT} ", MAIL_PASSWORD, "dad@family.test", mailbox.address)
    assert (await send(url, MESSAGE)).delivery is Delivery.SENT
    (message,) = mailbox.messages
    assert (message.title, message.to) == (MESSAGE.title, ["dad@family.test"])
    assert (message.mail.get_content_type(), message.body.strip()) == ("text/plain", MESSAGE.body)


async def test_a_wrong_email_password_is_named(mailbox, trusting):
    url = email_url(MAIL_ACCOUNT, "wrong", server=mailbox.address)
    assert (await send(url, MESSAGE)).delivery is Delivery.DENIED


async def test_no_password_goes_to_a_server_whose_certificate_is_not_trusted(mailbox):
    url = email_url(MAIL_ACCOUNT, MAIL_PASSWORD, server=mailbox.address)
    assert (await send(url, MESSAGE)).delivery is Delivery.INSECURE
    assert not mailbox.messages


@pytest.mark.parametrize(
    ("status", "delivery"),
    [(401, Delivery.DENIED), (429, Delivery.TOO_OFTEN), (500, Delivery.REJECTED), (302, Delivery.REJECTED)],
)
async def test_a_refusal_never_passes_for_a_success(hook, status, delivery):
    hook.status = status
    assert (await send(f"{hook.url}?optional=yes", MESSAGE)).delivery is delivery
    assert hook.tries == 1


async def test_a_dead_server_is_unreachable():
    with silent_server(listening=False) as dead:
        assert (await send(dead.url, MESSAGE)).delivery is Delivery.UNREACHABLE


def couriers():
    return [
        child for child in psutil.Process().children() if "hearthgate.alerts.courier" in _command_line(child)
    ]


async def test_a_hanging_server_meets_the_deadline(monkeypatch):
    monkeypatch.setattr(sender, "DEADLINE_SECONDS", 1.5)
    with silent_server(listening=True) as hanging:
        assert (await send(hanging.url, MESSAGE)).delivery is Delivery.TIMED_OUT
    assert not couriers()


async def test_the_url_is_not_in_the_couriers_command_line_or_environment():
    with silent_server(listening=True) as hanging:
        sending = asyncio.create_task(send(hanging.url, MESSAGE))
        hanging.sock.settimeout(30)
        connection, _ = await asyncio.to_thread(hanging.sock.accept)
        with connection:
            (courier,) = couriers()
            assert SECRET not in repr([courier.cmdline(), courier.environ()])
            sending.cancel()
            await asyncio.wait([sending])
    assert not couriers()


# With no message, `deliver` only reads the URL.
@pytest.mark.parametrize("scheme", ["dbus", "SYSLOG", "macosx", "swiftdialog", "gnome"])
def test_a_scheme_that_acts_on_the_box_is_refused(scheme):
    assert deliver(f"{scheme}://", None) == (Delivery.LOCAL, "")


@pytest.mark.parametrize("option", ["pgppub", "PGPprv", "pgp%70ub", "template", "keyfile"])
def test_an_option_that_names_a_file_is_refused(tmp_path, option):
    assert deliver(f"mailto://a:b@127.0.0.1:1?to=a@b.test&{option}={tmp_path}/key", None)[0] is Delivery.LOCAL


@pytest.mark.parametrize(
    "url", ["file://{}/a", "{}/a", "nonsense://127.0.0.1:1", "json://", "http://127.0.0.1:1/"]
)
def test_what_is_no_service_is_invalid(tmp_path, url):
    assert deliver(url.format(tmp_path), None)[0] is Delivery.INVALID


@pytest.mark.parametrize(
    "act",
    [
        "subprocess.run(['touch', sys.argv[1]])",
        "socket.socket(socket.AF_UNIX).connect(sys.argv[1])",
    ],
)
def test_the_courier_can_start_no_program_and_open_no_local_socket(tmp_path, act):
    script = (
        "import socket, subprocess, sys; from hearthgate.alerts.courier import forbid_local_acts;"
        f"sys.addaudithook(forbid_local_acts); {act}"
    )
    result = subprocess.run([sys.executable, "-c", script, tmp_path / "mark"], capture_output=True, text=True)
    assert "is not for alerts" in result.stderr
    assert not (tmp_path / "mark").exists()


def test_apprise_may_read_no_file_by_any_other_option(tmp_path):
    (tmp_path / "file").write_text("private")
    for asset, is_read in ((None, True), (_asset(), False)):
        files = AppriseAttachment(asset=asset)
        files.add(str(tmp_path / "file"))
        assert any(files) is is_read


def test_the_services_never_import_apprise():
    script = (
        "import json, sys, hearthgate.cli, hearthgate.service.admin;"
        "import hearthgate.service.dns, hearthgate.service.proxy; print(json.dumps(list(sys.modules)))"
    )
    assert not {"apprise", "requests"} & set(
        json.loads(subprocess.check_output([sys.executable, "-c", script]))
    )


def test_a_parent_needs_no_server_for_the_usual_services():
    topic = suggested_topic("session", 0)
    assert len({topic, suggested_topic("session", 1), suggested_topic("another", 0)}) == 3
    assert ntfy_url(topic) == f"ntfys://ntfy.sh:443/{topic}?mode=private"
    url = email_url("Sam@GMail.com", "abcd efgh ")
    assert urlsplit(url).netloc == "smtp.gmail.com:587"
    assert parse_qs(urlsplit(url).query)["to"] == ["Sam@GMail.com"]
    assert "mode=ssl" in email_url("a@b.test", "c", server="mail.b.test:465")


@pytest.mark.parametrize(
    ("make", "fields", "cause"),
    [
        (ntfy_url, [f"{SECRET}?attach=x"], "A topic is made of"),
        (ntfy_url, ["kids"], "Anyone who guesses"),
        (ntfy_url, [SECRET, f"a.test/{SECRET}"], "Write the server like"),
        (ntfy_url, [SECRET, "https://["], "Write the server like"),
        (ntfy_url, [SECRET, "ftp://a.test"], "starts with https"),
        (email_url, [SECRET, "b"], "Write an email address"),
        (email_url, ["a@b.test", SECRET, "a@b.test\r\nBcc: c@d.test"], "Write an email address"),
        (email_url, ["a@b.test", " "], "app password"),
        (email_url, ["a@b.test", SECRET], "outgoing"),
    ],
)
def test_a_slip_is_named_and_not_quoted(make, fields, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        make(*fields)
    assert SECRET not in str(refusal.value)


def test_only_a_server_at_home_may_go_without_tls():
    with pytest.raises(UserError, match="home network"):
        email_url(MAIL_ACCOUNT, MAIL_PASSWORD, server="smtp.example.org", is_plain=True)
