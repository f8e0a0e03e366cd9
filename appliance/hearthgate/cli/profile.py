"""`hearthgate profile`: each person's settings and schedule."""

from typing import TYPE_CHECKING, Any

import click

from hearthgate.cli.common import (
    PROFILE,
    choice,
    given,
    json_option,
    print_outcome,
    print_rows,
    settings,
    telling_loosenings,
)
from hearthgate.policy.schedule import Period, doubt_about, parse_days
from hearthgate.policy.zones import Zone

if TYPE_CHECKING:
    from hearthgate.policy.household import Policy
    from hearthgate.policy.people import Profile


@click.group()
def profile() -> None:
    """Profiles, usually one a person, which set how their devices are filtered.

    Example: hearthgate profile add Sam --preset child
    """


@profile.command()
@click.argument("name")
@click.option(
    "--preset", type=choice("young-child", "child", "teen", "adult"), default="child", show_default=True
)
def add(name: str, preset: str) -> None:
    """Add a profile. Give it devices with `device set --profile`.

    `young-child` is for under 8, `child` for 8 to 12, and `teen` for 13 to 17.

    Example: hearthgate profile add Sam --preset teen
    """
    from hearthgate.operations.presets import preset_in_words
    from hearthgate.store.household.profiles import add_profile

    add_profile(settings(), name, preset)
    click.echo(f"Added {name}, from the {preset} preset.")
    click.echo(preset_in_words(preset))


@profile.command("set")
@click.argument("reference", metavar="PROFILE", type=PROFILE)
@click.option("--name")
@click.option("--zone", type=choice(*Zone, "auto"))
@click.option("--floor", type=choice(*Zone), help="The loosest zone that auto may pick.")
@click.option("--filtered/--unfiltered", default=None)
@click.option("--safe-search/--no-safe-search", default=None)
@click.option(
    "--youtube", type=choice("off", "moderate", "strict"), help="Restricted mode. It hides comments."
)
@click.option("--style", type=choice("score", "badge", "quiet"), help="Of placeholders.")
@click.option(
    "--video", type=choice("scan", "block", "allow"), help="Under scan, video that cannot be read is refused."
)
@click.option("--documents", type=choice("scan", "block", "allow"), help="PDFs, e-books and ZIP archives.")
@click.option(
    "--pass-apps/--no-pass-apps",
    default=None,
    help="Let apps that reject the certificate through, filtered by name.",
)
@click.option("--log/--no-log", "logged", default=None, help="For an adult: keep a log of their lookups.")
def set_profile(reference: str, **options: Any) -> None:
    """Change a profile.

    Example: hearthgate profile set Sam --floor neutral --youtube moderate
    """
    from hearthgate.operations.outcomes import profile_outcome
    from hearthgate.store.household.profiles import find_profile, update_profile
    from hearthgate.store.household.snapshot import load_policy

    db = settings()
    profile_id = find_profile(db, reference)
    with telling_loosenings(db):
        update_profile(db, reference, given(options))
    print_outcome(profile_outcome(load_policy(db), profile_id))


@profile.command()
@click.argument("reference", metavar="PROFILE", type=PROFILE)
@click.argument("period", type=choice(*Period))
@click.argument("hours")
@click.option(
    "--days", type=parse_days, default="daily", show_default=True, metavar="DAYS", help="That it starts on."
)
@click.option("--add", is_flag=True, help="Replace nothing: join the hours to any that they overlap.")
@click.option("--only", is_flag=True, help="Replace all of that kind on those days.")
@click.option("--remove", is_flag=True, help="Remove the window that has just these hours.")
def schedule(reference: str, period: str, hours: str, days: list[int], **edits: bool) -> None:
    """Set bedtime (no internet) or homework (no games, video or social media). HOURS can be `off`.

    A day can have several of each. New hours replace those that they overlap, and are added beside the rest.

    Example: hearthgate profile schedule Sam bedtime 20:30-7:00 --days sun-thu
    """
    from hearthgate.operations.schedules import edit_schedule
    from hearthgate.policy.windows import Edit, parse_hours_or_off

    edit, *others = [Edit(name) for name, is_given in edits.items() if is_given] or [Edit.SET]
    if others:
        raise click.UsageError("Give only one of --add, --only and --remove.")
    db = settings()
    window = parse_hours_or_off(hours)
    with telling_loosenings(db):
        outcome = edit_schedule(db, reference, Period(period), days, window, edit)
    print_outcome(outcome)
    if window and edit is not Edit.REMOVE and (doubt := doubt_about(Period(period), window)):
        click.echo(doubt)


@profile.command()
@click.argument("reference", metavar="PROFILE", type=PROFILE)
@click.argument("duration")
@click.option("--days", type=parse_days, default="daily", show_default=True, metavar="DAYS")
@click.option(
    "--service", "--category", "subject", default="", help="A service or a category to limit alone."
)
def budget(reference: str, duration: str, days: list[int], subject: str) -> None:
    """Limit a person's time online each day, across all their devices. DURATION can be `0` or `off`.

    Example: hearthgate profile budget Sam 45m --days mon-fri --service youtube
    """
    from hearthgate.operations.budgets import budget_outcome, change_budget
    from hearthgate.policy.budget_words import find_subject, parse_budget
    from hearthgate.store.household.profiles import find_profile

    db = settings()
    limited = find_subject(subject)
    with telling_loosenings(db):
        change_budget(db, reference, limited, days, parse_budget(duration))
    print_outcome(budget_outcome(db, find_profile(db, reference), [limited]))


@profile.command()
@click.argument("reference", metavar="PROFILE", type=PROFILE)
def remove(reference: str) -> None:
    """Remove a profile that has no devices, with its rules.

    Example: hearthgate profile remove Sam
    """
    from hearthgate.store.household.profiles import remove_profile

    remove_profile(settings(), reference)


@profile.command("list")
@json_option
def list_profiles(as_json: bool) -> None:
    """Show the profiles. JSON includes their schedules and budgets.

    Example: hearthgate profile list --json
    """
    from hearthgate.store.household.snapshot import load_policy

    policy = load_policy(settings())
    rows = [_describe(person, policy) for person in policy.profiles.values()]
    columns = ("name", "filtered", "zone", "floor", "safe_search", "youtube", "blocked_services", "devices")
    print_rows(rows, columns, as_json, "There are no profiles.")


def _describe(person: "Profile", policy: "Policy") -> dict[str, Any]:
    from hearthgate.operations.budgets import describe_budgets
    from hearthgate.operations.schedules import describe_schedule

    return {
        "name": person.name,
        "devices": [device.name for device in policy.devices_of(person.id)],
        "filtered": person.filtered,
        "zone": person.fixed_zone or "auto",
        "floor": person.floor,
        "safe_search": person.safe_search,
        "youtube": person.youtube,
        "style": person.style,
        "video": person.video,
        "documents": person.documents,
        "pass_apps": person.pass_apps,
        "logged": person.filtered or person.logged,
        "blocked_services": sorted(policy.blocks_of(person.id).blocked_services),
        "exempt_services": sorted(person.exempt_services),
        "blocked_categories": sorted(policy.blocks_of(person.id).blocked_categories),
        "lists_off": sorted(person.lists_off),
        "budgets": describe_budgets(policy, person),
        "allow_only": person.allow_only,
        "schedule": describe_schedule(person),
    }
