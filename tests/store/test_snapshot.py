"""Reusing a snapshot never hides a change."""

from contextlib import closing, suppress

from hearthgate.errors import UserError
from hearthgate.store.database import open_settings, settings_change
from hearthgate.store.household.profiles import add_profile
from hearthgate.store.household.snapshot import load_policy, reusing_policy


def names(db):
    return [profile.name for profile in load_policy(db).profiles.values()]


def test_a_snapshot_is_reused_only_inside_the_block_and_until_a_write(tmp_path):
    with closing(open_settings(tmp_path)) as db, closing(open_settings(tmp_path)) as other:
        with reusing_policy(db):
            assert load_policy(db) is load_policy(db)
            add_profile(db, "Ann", "child")
            assert names(db) == ["Ann"]
            add_profile(other, "Ben", "child")
            assert names(db) == ["Ann", "Ben"]
            with suppress(UserError), settings_change(db):
                add_profile(db, "Cal", "child")
                assert names(db) == ["Ann", "Ben", "Cal"]
                raise UserError("taken back")
            assert names(db) == ["Ann", "Ben"]
        assert load_policy(db) is not load_policy(db)
