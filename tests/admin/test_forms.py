"""A form saves only what was changed, refuses a stale conflict, and runs once however often it is sent."""

from tests.admin.family import opens


def hours(day, start, end, *, shown=("", "")):
    fields = {f"bedtime-{day}-start": start, f"bedtime-{day}-end": end}
    return fields | {f"was-{name}": value for name, value in zip(fields, shown, strict=True)}


def bedtimes(box, person):
    (profile,) = (row for row in box.json("profile", "list") if row["name"] == person.name)
    return {window["day"]: window["start"] for window in profile["schedule"]}


def test_a_page_left_open_keeps_the_other_parents_bedtime(box, parent, child):
    box.run("profile", "schedule", child.name, "bedtime", "20:00-07:00", "--days", "mon")
    parent.outcome(f"{child.page}/schedule", hours(0, "", "") | hours(1, "21:00", "07:00"))
    assert bedtimes(box, child) == {"monday": "20:00", "tuesday": "21:00"}


def test_a_conflict_is_refused_whole(box, parent, child):
    box.run("profile", "schedule", child.name, "bedtime", "20:00-07:00", "--days", "mon")
    reply = parent.post(f"{child.page}/schedule", hours(0, "22:00", "07:00") | hours(1, "21:00", "07:00"))
    assert "someone else has just changed Monday&#39;s bedtime" in reply.text
    assert bedtimes(box, child) == {"monday": "20:00"}


def test_a_page_left_open_keeps_the_other_parents_service_block(box, parent, child):
    box.run("service", "set", "block", "zoom", "--profile", child.name)
    stale = {"zoom": "", "was-zoom": "", "netflix": "block", "was-netflix": ""}
    parent.outcome("/services", stale | {"profile": child.name})
    assert not opens(box, child.address, "zoom.us") and not opens(box, child.address, "netflix.com")


def test_a_form_that_is_sent_twice_gives_its_time_once(box, parent, child):
    box.run("pause", child.name)
    first, again, another = (
        parent.outcome(f"{child.page}/time", {"action": "extra", "once": token}) for token in "aab"
    )
    assert first == again != another


def test_two_parents_who_each_give_half_an_hour_give_one(box, parent, child):
    box.run("pause", child.name)
    form = {"action": "extra", "was-extra": 0}
    parent.outcome(f"{child.page}/time", form)
    before = box.json("exception", "list")
    assert "someone else has just given extra time" in parent.outcome(f"{child.page}/time", form)
    assert box.json("exception", "list") == before


def test_a_stale_admit_does_not_loosen_a_device_that_has_an_owner_now(box, parent, child):
    assert "just admitted it" in parent.post(f"{child.device_page}/admit", {"mode": "unfiltered"}).text
    assert box.device(child.address)["mode"] == "pictures"


def test_a_page_left_open_outlasts_a_rename_and_explains_a_removal(box, parent, child):
    form = {"person": child.page.rpartition("/")[2], "site": "renamed.test", "kind": "block"}
    parent.outcome(child.page, {"name": "Robin"})
    assert "For Robin: renamed.test is blocked" in parent.outcome("/rules", form)
    parent.outcome(f"{child.page}/remove")
    assert "That person has been removed" in parent.post("/rules", form).text
    assert "`" not in parent.post("/services", {"profile": "Robin"}).text


def test_a_search_of_the_rules_that_finds_none_does_not_say_that_there_are_none(parent):
    assert "No rule matches." in parent.words("/rules?q=unheard-of")
