CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    mailbox TEXT NOT NULL,
    turn INTEGER NOT NULL,
    -- When it may be taken again.
    due INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX entries_by_mailbox ON entries (mailbox);

-- A row exists only while its mailbox holds an entry or a dead letter.
CREATE TABLE mailboxes (
    name TEXT PRIMARY KEY,
    depth INTEGER NOT NULL,
    dead INTEGER NOT NULL,
    -- The entries after this id have never been taken.
    taken INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE dead (
    id INTEGER PRIMARY KEY,
    mailbox TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    reason TEXT NOT NULL,
    died_at INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX dead_by_mailbox ON dead (mailbox);

CREATE TABLE seen (
    generation INTEGER NOT NULL,
    id BLOB NOT NULL,
    PRIMARY KEY (generation, id)
) STRICT, WITHOUT ROWID;

-- Replies to requests, and the results of calls that have a request id.
CREATE TABLE replies (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    expires INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;

CREATE TABLE subscriptions (
    agent TEXT NOT NULL,
    pattern TEXT NOT NULL,
    PRIMARY KEY (agent, pattern)
) STRICT, WITHOUT ROWID;

CREATE TABLE counters (
    -- No id is used twice in any table, so a late acknowledgement cannot hit another message.
    last_id INTEGER NOT NULL,
    subscriptions_version INTEGER NOT NULL
) STRICT;
INSERT INTO counters VALUES (0, 0);
