"""The tables of both databases, as migrations. A released migration is never edited: add another.

Some stored names therefore differ from the words that the code uses:

    wishes               access requests
    overlays             trainings, each with the custom categories that it put in force
    categories.unwanted  true for a block category, and false for an allow category
    clusters.likeness    a picture's similarity to the centre of its cluster
    embeddings.text      the rating that the words of the picture's site gave that site
    activity.rule        the label of a decision, whatever kind of setting caused it
    activity.kind        'name' is a DNS lookup, and 'breakage' an interception failure

The name of each migration's function is stored too, as the record that it has been applied.
"""

from sqlite_utils import Database, Migrations

settings_migrations = Migrations("settings")
activity_migrations = Migrations("activity")


def _run(db: Database, script: str) -> None:
    """Run the statements one at a time, since `executescript` would commit the migration's transaction."""
    for statement in script.split(";"):
        db.execute(statement)


@settings_migrations()
def household(db: Database) -> None:
    _run(
        db,
        """
        CREATE TABLE household (revision INTEGER NOT NULL) STRICT;
        INSERT INTO household VALUES (1);
        CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;

        CREATE TABLE profiles (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE COLLATE NOCASE,
            filtered INTEGER NOT NULL,
            zone TEXT NOT NULL,
            floor TEXT NOT NULL,
            safe_search INTEGER NOT NULL,
            youtube TEXT NOT NULL,
            style TEXT NOT NULL,
            video TEXT NOT NULL DEFAULT 'scan'
        ) STRICT;
        CREATE TABLE windows (
            profile_id INTEGER NOT NULL REFERENCES profiles ON DELETE CASCADE,
            period TEXT NOT NULL,
            weekday INTEGER NOT NULL,
            starts TEXT NOT NULL,
            ends TEXT NOT NULL,
            PRIMARY KEY (profile_id, period, weekday)
        ) STRICT;
        -- Here and in rules, no profile means everyone.
        CREATE TABLE services (
            profile_id INTEGER REFERENCES profiles ON DELETE CASCADE,
            service TEXT NOT NULL,
            treatment TEXT NOT NULL
        ) STRICT;
        CREATE TABLE rules (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            kind TEXT NOT NULL,
            domain TEXT NOT NULL,
            profile_id INTEGER REFERENCES profiles ON DELETE CASCADE,
            zone TEXT,
            expires REAL
        ) STRICT;

        -- A mode, zone, floor or style that is null comes from the profile.
        CREATE TABLE devices (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE COLLATE NOCASE,
            profile_id INTEGER REFERENCES profiles,
            mode TEXT,
            zone TEXT,
            floor TEXT,
            style TEXT,
            waiting INTEGER NOT NULL DEFAULT 1,
            enrolled INTEGER NOT NULL DEFAULT 0,
            review_until REAL NOT NULL DEFAULT 0,
            paused_until REAL NOT NULL DEFAULT 0,
            extra_until REAL NOT NULL DEFAULT 0
        ) STRICT;
        CREATE TABLE addresses (
            address TEXT PRIMARY KEY,
            device_id INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
            is_mac INTEGER NOT NULL
        ) STRICT;
        CREATE TABLE zone_states (
            device_id INTEGER PRIMARY KEY REFERENCES devices ON DELETE CASCADE,
            zone TEXT NOT NULL,
            since REAL NOT NULL,
            why TEXT NOT NULL,
            recent TEXT NOT NULL,
            seen_in_zone INTEGER NOT NULL
        ) STRICT;

        CREATE TABLE wishes (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            device_id INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
            host TEXT NOT NULL,
            note TEXT NOT NULL,
            time REAL NOT NULL,
            answered INTEGER NOT NULL
        ) STRICT;
        CREATE TABLE site_verdicts (
            site TEXT PRIMARY KEY,
            doubtful_until REAL NOT NULL,
            adult_until REAL NOT NULL
        ) STRICT;
        CREATE TABLE fine_pictures (id TEXT PRIMARY KEY, time REAL NOT NULL) STRICT;
        CREATE TABLE categories (
            name TEXT PRIMARY KEY COLLATE NOCASE,
            unwanted INTEGER NOT NULL,
            everywhere INTEGER NOT NULL
        ) STRICT;
        CREATE TABLE examples (
            category TEXT NOT NULL COLLATE NOCASE REFERENCES categories ON DELETE CASCADE,
            picture TEXT NOT NULL,
            model TEXT NOT NULL,
            site TEXT NOT NULL,
            embedding BLOB NOT NULL,
            PRIMARY KEY (category, picture, model)
        ) STRICT;
        CREATE TABLE overlays (
            id INTEGER PRIMARY KEY,
            time REAL NOT NULL,
            model TEXT NOT NULL,
            report TEXT NOT NULL,
            content BLOB NOT NULL
        ) STRICT;

        CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
        CREATE TABLE sessions (digest TEXT PRIMARY KEY, expires REAL NOT NULL) STRICT;
        CREATE TABLE tokens (name TEXT PRIMARY KEY, digest TEXT NOT NULL, created REAL NOT NULL) STRICT;

        CREATE TABLE lists (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            title TEXT NOT NULL,
            source TEXT NOT NULL UNIQUE,
            kind TEXT NOT NULL,
            loaded TEXT,
            updated REAL,
            attempted REAL,
            error TEXT
        ) STRICT;
        CREATE TABLE lists_off (
            profile_id INTEGER NOT NULL REFERENCES profiles ON DELETE CASCADE,
            list_id INTEGER NOT NULL REFERENCES lists ON DELETE CASCADE,
            PRIMARY KEY (profile_id, list_id)
        ) STRICT;
        INSERT INTO lists (title, kind, source) VALUES
            ('Adult sites', 'block',
             'https://cdn.jsdelivr.net/gh/hagezi/dns-blocklists@latest/wildcard/nsfw-onlydomains.txt'),
            ('Banks', 'never-intercept',
             'https://raw.githubusercontent.com/AdguardTeam/HttpsExclusions/master/exclusions/banks.txt')
        """,
    )


@settings_migrations()
def settings_format_2(db: Database) -> None:
    _run(
        db,
        """
        -- Grants have a start.
        ALTER TABLE devices ADD COLUMN review_since REAL NOT NULL DEFAULT 0;
        ALTER TABLE devices ADD COLUMN extra_since REAL NOT NULL DEFAULT 0;
        ALTER TABLE rules ADD COLUMN since REAL NOT NULL DEFAULT 0;
        UPDATE devices SET review_since = strftime('%s'), extra_since = strftime('%s');
        UPDATE rules SET since = strftime('%s');

        -- An exception can be for one device, and can be undone.
        ALTER TABLE rules ADD COLUMN device_id INTEGER REFERENCES devices ON DELETE CASCADE;
        ALTER TABLE rules ADD COLUMN granted INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE rules ADD COLUMN replaces_block INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE services ADD COLUMN replaces_block INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE profiles ADD COLUMN pass_apps INTEGER NOT NULL DEFAULT 0;

        -- An access request is fixed when it is made, and keeps its answer.
        ALTER TABLE wishes ADD COLUMN wanted TEXT NOT NULL DEFAULT 'site';
        ALTER TABLE wishes ADD COLUMN reason TEXT NOT NULL DEFAULT '';
        ALTER TABLE wishes ADD COLUMN lapses REAL;
        ALTER TABLE wishes ADD COLUMN answer TEXT;

        -- Review and learning remember what a parent has let through.
        CREATE TABLE passed_videos (id TEXT PRIMARY KEY, host TEXT NOT NULL, time REAL NOT NULL) STRICT;
        ALTER TABLE fine_pictures ADD COLUMN host TEXT NOT NULL DEFAULT '';
        ALTER TABLE categories ADD COLUMN held INTEGER NOT NULL DEFAULT 0;

        -- Documents are scanned. A child can ask for one, and a parent can let it through.
        ALTER TABLE profiles ADD COLUMN documents TEXT NOT NULL DEFAULT 'scan';
        ALTER TABLE wishes ADD COLUMN document_id TEXT NOT NULL DEFAULT '';
        ALTER TABLE wishes ADD COLUMN document_name TEXT NOT NULL DEFAULT '';
        CREATE TABLE passed_documents (
            id TEXT PRIMARY KEY,
            host TEXT NOT NULL,
            time REAL NOT NULL,
            owner TEXT NOT NULL,
            name TEXT NOT NULL DEFAULT ''
        ) STRICT;

        -- A profile blocks categories of site.
        CREATE TABLE site_categories (
            profile_id INTEGER REFERENCES profiles ON DELETE CASCADE,
            category TEXT NOT NULL,
            blocked INTEGER NOT NULL,
            replaces_block INTEGER NOT NULL DEFAULT 0
        ) STRICT;
        -- With no source, it is the category's public list.
        CREATE TABLE category_lists (
            category TEXT PRIMARY KEY,
            source TEXT,
            loaded TEXT,
            updated REAL,
            attempted REAL,
            error TEXT
        ) STRICT;
        -- Switching the adult list off has become allowing its category.
        INSERT INTO site_categories (profile_id, category, blocked)
            SELECT profile_id, 'adult', 0 FROM lists_off JOIN lists ON id = list_id WHERE kind = 'block'
            AND source LIKE '%/gh/hagezi/dns-blocklists@latest/wildcard/nsfw-onlydomains.txt';
        DELETE FROM lists_off WHERE list_id IN (SELECT id FROM lists WHERE kind = 'block'
            AND source LIKE '%/gh/hagezi/dns-blocklists@latest/wildcard/nsfw-onlydomains.txt');
        -- Each child is offered the categories of the preset that their settings are most like.
        ALTER TABLE profiles ADD COLUMN offered_preset TEXT;
        UPDATE profiles SET offered_preset = CASE
            WHEN zone = 'untrusted' OR youtube = 'strict' THEN 'young-child'
            WHEN floor != 'trusted' OR youtube = 'moderate' THEN 'child'
            ELSE 'teen' END
            WHERE filtered AND name != 'New devices';

        -- A day has any number of windows, and some sites stay open whatever the time.
        ALTER TABLE windows RENAME TO single_windows;
        CREATE TABLE windows (
            profile_id INTEGER NOT NULL REFERENCES profiles ON DELETE CASCADE,
            period TEXT NOT NULL,
            weekday INTEGER NOT NULL,
            starts TEXT NOT NULL,
            ends TEXT NOT NULL,
            PRIMARY KEY (profile_id, period, weekday, starts)
        ) STRICT;
        INSERT INTO windows SELECT * FROM single_windows;
        DROP TABLE single_windows;
        ALTER TABLE profiles ADD COLUMN allow_only INTEGER NOT NULL DEFAULT 0;

        -- A profile has daily budgets. In the ledger, profile 0 stands for the held devices.
        CREATE TABLE budgets (
            profile_id INTEGER NOT NULL REFERENCES profiles ON DELETE CASCADE,
            kind TEXT NOT NULL,
            name TEXT NOT NULL,
            weekday INTEGER NOT NULL,
            seconds INTEGER NOT NULL,
            PRIMARY KEY (profile_id, kind, name, weekday)
        ) STRICT;
        CREATE TABLE ledger (
            day TEXT NOT NULL,
            profile_id INTEGER NOT NULL,
            kind TEXT NOT NULL,
            name TEXT NOT NULL,
            used INTEGER NOT NULL,
            extra INTEGER NOT NULL,
            PRIMARY KEY (day, profile_id, kind, name)
        ) STRICT, WITHOUT ROWID;
        ALTER TABLE wishes ADD COLUMN subjects TEXT NOT NULL DEFAULT '[]';
        CREATE TABLE game_servers (
            device_id INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
            address TEXT NOT NULL,
            host TEXT NOT NULL,
            day TEXT,
            PRIMARY KEY (device_id, address)
        ) STRICT;

        -- Reports know a person by a key that a rename leaves alone, and that no restore gives to another.
        ALTER TABLE profiles ADD COLUMN history_key TEXT NOT NULL DEFAULT '';
        UPDATE profiles SET history_key = id || ' ' || name;

        -- Unfiltered devices have blocks of their own. No profile means the whole house.
        CREATE TABLE adult_blocks (
            profile_id INTEGER REFERENCES profiles ON DELETE CASCADE,
            kind TEXT NOT NULL,
            name TEXT NOT NULL,
            blocked INTEGER NOT NULL
        ) STRICT;
        ALTER TABLE rules ADD COLUMN for_adults INTEGER NOT NULL DEFAULT 0;
        ALTER TABLE profiles ADD COLUMN logged INTEGER NOT NULL DEFAULT 0;

        -- The home has names of its own, and a parent can choose which addresses are handed out.
        CREATE TABLE local_records (name TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (name, value)) STRICT;
        CREATE TABLE forwards (zone TEXT NOT NULL, server TEXT NOT NULL, UNIQUE (zone, server)) STRICT;
        CREATE TABLE fixed_addresses (mac TEXT PRIMARY KEY, address TEXT NOT NULL UNIQUE) STRICT;
        CREATE TABLE dhcp_range (first TEXT NOT NULL, last TEXT NOT NULL) STRICT;
        ALTER TABLE devices ADD COLUMN named_itself INTEGER NOT NULL DEFAULT 0;
        UPDATE devices SET named_itself = waiting;

        -- A household can move in from another DNS server, with thousands of rules.
        ALTER TABLE profiles ADD COLUMN imported_as TEXT NOT NULL DEFAULT '';
        CREATE INDEX rules_by_domain ON rules (domain, profile_id);
        CREATE INDEX granted_rules ON rules (id) WHERE granted;

        -- A device can have a WireGuard key, with which to connect from away.
        CREATE TABLE peers (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            device_id INTEGER NOT NULL REFERENCES devices ON DELETE CASCADE,
            public_key TEXT NOT NULL UNIQUE,
            endpoint TEXT NOT NULL,
            created REAL NOT NULL,
            connected REAL NOT NULL DEFAULT 0,
            from_outside REAL NOT NULL DEFAULT 0
        ) STRICT;
        -- When each name and port was last reached from outside. That outlasts the key that showed it.
        CREATE TABLE reached_endpoints (endpoint TEXT PRIMARY KEY, time REAL NOT NULL) STRICT, WITHOUT ROWID;
        -- A key that has been ended is remembered, so that no restore brings it back.
        CREATE TABLE ended_keys (public_key TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

        -- Alerts go to destinations that a parent adds.
        CREATE TABLE alert_destinations (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            key TEXT NOT NULL,
            url TEXT NOT NULL,
            name TEXT NOT NULL,
            service TEXT NOT NULL,
            delivery TEXT NOT NULL,
            since REAL NOT NULL
        ) STRICT;
        """,
    )
    # A trigger holds a semicolon, at which `_run` would split it.
    db.execute(
        """CREATE TRIGGER end_key AFTER DELETE ON peers
        BEGIN INSERT OR IGNORE INTO ended_keys VALUES (old.public_key); END"""
    )


@activity_migrations()
def activity(db: Database) -> None:
    _run(
        db,
        """
        CREATE TABLE activity (
            id INTEGER PRIMARY KEY,
            time REAL NOT NULL,
            device_id INTEGER NOT NULL,
            kind TEXT NOT NULL,
            host TEXT NOT NULL,
            action TEXT NOT NULL,
            reason TEXT NOT NULL,
            rule TEXT NOT NULL,
            score REAL,
            count INTEGER NOT NULL
        ) STRICT;
        CREATE INDEX breakage ON activity (time) WHERE kind = 'breakage';
        CREATE TABLE totals (
            hour INTEGER NOT NULL,
            kind TEXT NOT NULL,
            seen INTEGER NOT NULL,
            blocked INTEGER NOT NULL,
            PRIMARY KEY (hour, kind)
        ) STRICT, WITHOUT ROWID;
        CREATE TABLE sites (
            site TEXT PRIMARY KEY,
            time REAL NOT NULL,
            rank REAL NOT NULL,
            evidence TEXT NOT NULL
        ) STRICT;
        CREATE TABLE embeddings (
            picture TEXT NOT NULL,
            model TEXT NOT NULL,
            site TEXT NOT NULL,
            text TEXT,
            score REAL NOT NULL,
            protected INTEGER NOT NULL,
            time REAL NOT NULL,
            embedding BLOB NOT NULL,
            PRIMARY KEY (picture, model)
        ) STRICT;
        CREATE INDEX embeddings_by_age ON embeddings (time);
        CREATE TABLE clusters (
            picture TEXT NOT NULL,
            model TEXT NOT NULL,
            cluster INTEGER NOT NULL,
            likeness REAL NOT NULL,
            PRIMARY KEY (picture, model),
            FOREIGN KEY (picture, model) REFERENCES embeddings ON DELETE CASCADE
        ) STRICT, WITHOUT ROWID;
        CREATE TABLE seen (device_id INTEGER PRIMARY KEY, time REAL NOT NULL, intercepted REAL) STRICT
        """,
    )


@activity_migrations()
def activity_format_2(db: Database) -> None:
    _run(
        db,
        """
        ALTER TABLE embeddings ADD COLUMN caught_by TEXT;
        ALTER TABLE embeddings ADD COLUMN sampled INTEGER NOT NULL DEFAULT 1;
        CREATE TABLE merged_devices (old_id INTEGER PRIMARY KEY, new_id INTEGER NOT NULL) STRICT;
        CREATE INDEX IF NOT EXISTS hidden ON activity (time) WHERE action = 'replace';

        -- Reports are made from these.
        CREATE TABLE day_totals (
            day TEXT NOT NULL,
            person TEXT NOT NULL,
            totals BLOB NOT NULL,
            PRIMARY KEY (day, person)
        ) STRICT;
        CREATE TABLE zone_moves (
            day TEXT NOT NULL,
            person TEXT NOT NULL,
            time REAL NOT NULL,
            device_id INTEGER NOT NULL,
            before TEXT NOT NULL,
            after TEXT NOT NULL,
            why TEXT NOT NULL
        ) STRICT;
        CREATE INDEX moves_by_day ON zone_moves (day, person);

        -- A lookup's details, and what the DNS page is made from.
        ALTER TABLE activity ADD COLUMN type TEXT;
        ALTER TABLE activity ADD COLUMN answer TEXT;
        ALTER TABLE activity ADD COLUMN upstream TEXT;
        ALTER TABLE activity ADD COLUMN ms INTEGER;
        CREATE TABLE device_lookups (
            hour INTEGER NOT NULL,
            device_id INTEGER NOT NULL,
            seen INTEGER NOT NULL,
            blocked INTEGER NOT NULL,
            PRIMARY KEY (hour, device_id)
        ) STRICT, WITHOUT ROWID;
        CREATE TABLE common_names (
            hour INTEGER NOT NULL,
            blocked INTEGER NOT NULL,
            host TEXT NOT NULL,
            count INTEGER NOT NULL,
            PRIMARY KEY (hour, blocked, host)
        ) STRICT, WITHOUT ROWID;
        """,
    )
