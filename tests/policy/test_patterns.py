"""AdGuard's syntax in a parent's rules, and what the rules then decide."""

import json
import time
from contextlib import closing, suppress
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearthgate.errors import UserError
from hearthgate.policy.admission import admit
from hearthgate.policy.decisions import Action, Cause
from hearthgate.policy.domains import with_superdomains
from hearthgate.policy.pattern_set import ROOM_FOR_LISTS, ROOM_FOR_RULES, PatternSet, size_of
from hearthgate.policy.patterns import AAAA, A, PatternError, parse_pattern
from hearthgate.policy.people import Device
from hearthgate.policy.pihole_regexes import from_pihole
from hearthgate.policy.rules import Rule, RuleKind
from hearthgate.policy.written_rules import read_written
from hearthgate.store.database import open_settings
from hearthgate.store.household import rules
from hearthgate.store.household.rules import store_rule
from hearthgate.store.household.snapshot import load_policy
from tests.support.box import invoke

TABLET = Device(7, "Ann's, tablet", ("192.168.1.5", "02:00:00:00:00:05"))


@pytest.fixture
def db(tmp_path):
    with closing(open_settings(tmp_path)) as opened:
        yield opened


def matches(line, host):
    return bool(PatternSet([(None, line)]).matching(with_superdomains(host)))


def decide(db, host, record_type=None, device=TABLET):
    return admit(load_policy(db), device, host, time.time(), record_type)


def add_written_rule(db, line, is_regex=False):
    store_rule(db, Rule(0, *read_written(line, None, is_regex=is_regex)))


def is_blocked(db, *question):
    return decide(db, *question).action is Action.REFUSE


@pytest.mark.parametrize(
    ("line", "matched", "unmatched"),
    [
        ("||a.test^", "a.test b.a.test", "ba.test a.test.org"),
        ("||A.Test^|", "a.test b.a.test", "ba.test"),
        ("||a.test", "a.test b.a.test", "ba.test a.test.org"),
        ("|a.test^", "a.test", "b.a.test"),
        ("|a.test|", "a.test", "b.a.test"),
        ("://a.test^", "a.test", "b.a.test"),
        ("a.test^", "a.test ba.test b.a.test", "a.test.org"),
        (".a.test^", "b.a.test", "a.test ba.test"),
        ("||*.a.test^", "b.a.test", "a.test"),
        ("|track", "tracker.test", "a.track.test"),
        ("/ads.", "ads.test", "b.ads.test"),
        ("||ads.", "ads.test b.ads.test", "bads.test"),
        ("*.ads.*", "a.ads.test", "ads.test a.bads.test"),
        ("||ad*.a.test^", "ad.a.test x.ad1.y.a.test", "bad.a.test ad.a.test.org"),
        ("||zip^", "a.zip b.a.zip", "zip.test a.unzip"),
        (r"/^AD[0-9]+\./", "ad1.test", "ad.test x.ad1.test"),
        (r"/\.test$/$important", "a.test", "a.test.org"),
        ("||bücher.test^", "xn--bcher-kva.test", "bucher.test"),
        ("*$denyallow=com|b.test", "a.test a.org", "a.com b.test c.b.test 10.0.0.1 ::1 roblox"),
    ],
)
def test_what_a_mask_matches(line, matched, unmatched):
    assert [host for host in f"{matched} {unmatched}".split() if matches(line, host)] == matched.split()


@given(st.text("ab.*", min_size=1, max_size=7), st.from_regex(r"[ab]{1,3}(\.[ab]{1,3}){1,2}", fullmatch=True))
def test_a_wildcard_matches_as_a_shells_does(body, host):
    body = body.strip(".") or "a"
    assert matches(f"|{body}^", host) is fnmatchcase(host, body)
    assert matches(f"||{body}^", host) is any(fnmatchcase(name, body) for name in with_superdomains(host))


PIECES = [*"|^*./$,~=@'\\;aü ", "@@", "||", ".com", "$important", "client=", "dnstype=A", "$dnsrewrite="]


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_a_pattern_reads_back_as_itself_or_is_refused(line):
    with suppress(PatternError):
        pattern = parse_pattern(line)
        assert parse_pattern(str(pattern)) == pattern


@pytest.mark.parametrize("shape", ["^{}a{{900}}", "{}.{{900}}z", "{}(a|bc){{300}}", "{}[ace]{{0,450}}z"])
def test_the_fullest_set_that_there_is_room_for_compiles_and_matches(shape):
    count = (ROOM_FOR_RULES.size + ROOM_FOR_LISTS.size) // size_of(shape.format(100))
    lines = [f"/{shape.format(number)}/" for number in range(100, 100 + count)]
    full = PatternSet((None, line) for line in (*lines, "/^ad/"))
    assert full.matching(["ad.test", "test"]) and not full.matching(["b.test", "test"])


def test_an_expression_that_would_backtrack_for_ever_answers():
    assert not matches("/^(a+)+$/", f"{'a' * 63}.{'a' * 63}.test")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("||a.test^$third-party", "does not know the modifier"),
        ("||a.test/ads.js", "has a path"),
        ("/(a)\\1/", "backtracking"),
        ("/(/", "mistake"),
        ("/(a{1,900}){1,1}(b{1,900})/", "too large"),
        ("||a.test^$dnstype=AAAAA", "not a type"),
        ("||a.test^$client=", "empty value"),
        ("||a.test^$denyallow=~b.test", "not a domain"),
        ("||a.test^$dnsrewrite=NOERROR;MX;1 b.test", "only an A"),
        ("||a.test^$dnsrewrite=NOERROR;A", "takes an address"),
        ("@@||a.test^$dnsrewrite", "not supported"),
        ("@@", "names nothing"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_reason(db, line, reason):
    with pytest.raises(UserError, match=reason):
        add_written_rule(db, line)
    assert not load_policy(db).rules


@pytest.mark.parametrize(
    ("regex", "line"),
    [
        (r"(\.|^)a\.test$", "||a.test^"),
        (r"^a\.test$;querytype=!A,AAAA", "|a.test^$dnstype=~A|~AAAA"),
        (r"^ad[[:digit:]];reply=nodata", "/^ad[[:digit:]]/$dnsrewrite=NOERROR"),
        (r"\<ad;reply=10.0.0.1", r"/\bad/$dnsrewrite=10.0.0.1"),
    ],
)
def test_piholes_expressions(regex, line):
    assert from_pihole(regex) == line


def test_what_pihole_alone_can_do_is_refused(db):
    for regex in ("^a;invert", "(ads){~1}"):
        with pytest.raises(UserError, match="not supported"):
            add_written_rule(db, regex, is_regex=True)


@pytest.mark.parametrize("room", [{"patterns": 2}, {"size": 50}])
def test_past_the_room_for_patterns_a_rule_is_refused(db, monkeypatch, room):
    monkeypatch.setattr(rules, "ROOM_FOR_RULES", ROOM_FOR_RULES._replace(**room))
    with pytest.raises(UserError, match="Remove some first"):
        for number in range(9):
            add_written_rule(db, f"/advert[0-9]+x{number}/")
    assert is_blocked(db, "advert1x0.test") and not is_blocked(db, "advert1x8.test")


@pytest.mark.parametrize(
    ("lines", "blocked"),
    [
        (["||a.test^", "@@/^x/"], False),
        (["/^x/", "@@||a.test^"], False),
        (["/^x/$important", "@@||x.a.test^"], True),
        (["||a.test^$important", "@@||x.a.test^"], True),
        (["||a.test^$important", "@@/^x/$important"], False),
        (["||a.test^$important", "@@||a.test^$important"], False),
        (["@@||a.test^", "|x.a.test^"], True),
        (["||x.a.test^", "@@||*.a.test^"], True),
        (["||a.test^", "||a.test^$badfilter"], False),
        (["||a.test^", "@@/^x/", "@@/^x/$badfilter"], True),
        (["||a.test^$important", "||a.test^$badfilter"], True),
        (["||a.test^$denyallow=x.a.test"], False),
        (["||a.test^$client=192.168.1.0/24"], True),
        (["||a.test^$client=~192.168.1.5"], False),
        (["||a.test^$client=~TV"], True),
        (["||a.test^$client=TV|02-00-00-00-00-05"], True),
        ([r"||a.test^$client='ann\'s\, Tablet',important"], True),
        (["||a.test^", "@@||*^$client=TV"], True),
    ],
)
def test_which_rule_wins(db, lines, blocked):
    for line in lines:
        add_written_rule(db, line)
    assert is_blocked(db, "x.a.test") is blocked


@pytest.mark.parametrize(
    ("lines", "for_a_aaaa_and_connection"),
    [
        (["||a.test^$dnstype=aaaa"], [False, True, False]),
        (["||a.test^$dnstype=~CNAME"], [True, True, True]),
        (["||a.test^$dnstype=~A|AAAA"], [False, True, False]),
        (["||a.test^", "@@||a.test^$dnstype=A"], [False, True, False]),
        (["||a.test^", "@@||a.test^$dnstype=TXT"], [True, True, True]),
    ],
)
def test_a_connection_is_refused_when_both_kinds_of_address_are(db, lines, for_a_aaaa_and_connection):
    for line in lines:
        add_written_rule(db, line)
    assert [is_blocked(db, "a.test", kind) for kind in (A, AAAA, None)] == for_a_aaaa_and_connection


def test_a_new_address_does_not_escape_a_block_for_one_device(db):
    add_written_rule(db, "||a.test^$client=TV")
    assert is_blocked(db, "a.test", A, Device(9, "new", is_held=True))


def test_a_yes_beats_an_important_block_until_the_next_one(db):
    add_written_rule(db, "/^x/$important")
    store_rule(db, Rule(0, RuleKind.ALLOW, "x.test", granted=True))
    assert not is_blocked(db, "x.test")
    add_written_rule(db, "/x[.]/$important")
    assert is_blocked(db, "x.test")


def test_a_wide_allow_opens_no_bypass_and_keeps_safe_search(db):
    add_written_rule(db, "@@/./$important")
    assert decide(db, "dns.google").cause is Cause.FILTER_BYPASS
    assert decide(db, "www.google.com").server == "forcesafesearch.google.com"


def test_a_block_that_names_an_unfiltered_device_reaches_it(tmp_path):
    invoke(tmp_path, "device", "set", "10.0.0.2", "--mode", "unfiltered")
    add = ("rule", "add", "block", "||a.test^$client=10.0.0.2")
    assert "For the whole house" in invoke(tmp_path, *add).stdout
    assert "action: refuse" in invoke(tmp_path, "explain", "10.0.0.2", "a.test").stdout


def test_typed_patterns_are_listed_explained_and_removed(tmp_path):
    invoke(tmp_path, "profile", "add", "Sam")
    typed = {"*.ads.*": "a.ads.test", r"/^ad[0-9]+\./": "ad1.test", r"^pi\.;reply=refused": "pi.test"}
    for pattern, host in typed.items():
        assert "every name that matches" in invoke(tmp_path, "rule", "add", "block", pattern).stdout
        assert "action: refuse" in invoke(tmp_path, "explain", "Sam", host).stdout
    said = invoke(tmp_path, "rule", "add", "block", "||x.example^$dnstype=AAAA,client=~Tv").stdout
    assert "not on whether a site opens" in said and "called “tv”" in said
    assert "action: refuse" in invoke(tmp_path, "explain", "Sam", "x.example", "--type", "aaaa").stdout
    assert "action: refuse" not in invoke(tmp_path, "explain", "Sam", "x.example").stdout
    assert "only allow or block" in invoke(tmp_path, "rule", "add", "never-intercept", "*bank*").stderr
    assert "adult sites" in invoke(tmp_path, "rule", "add", "allow", "*school*", "--profile", "Sam").stdout
    assert "matches *school* opens" in invoke(tmp_path, "exception", "list").stdout
    for pattern in typed:
        assert "Removed 1" in invoke(tmp_path, "rule", "remove", pattern).stdout
    invoke(tmp_path, "rule", "add", "block", "*.plain.test")
    left = [row["domain"] for row in json.loads(invoke(tmp_path, "rule", "list", "--json").stdout)]
    assert left == ["*school*", "plain.test", "||x.example^$client=~Tv,dnstype=AAAA"]
