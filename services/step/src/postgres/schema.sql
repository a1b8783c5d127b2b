-- Format 1 of the store on PostgreSQL, with commit.sql and claims.sql. Names, labels, queues and
-- owners are bytea: they may hold NUL, and they sort by bytes whatever the database's locale.

CREATE SCHEMA threadle;

CREATE TABLE store (
    format integer NOT NULL,
    -- When any server last renewed its leases.
    beat timestamptz NOT NULL,
    -- When `changes` was last trimmed, and the snapshot that was taken then.
    trimmed_at timestamptz NOT NULL,
    trimmed pg_snapshot NOT NULL
);
INSERT INTO store VALUES (1, now(), now(), pg_current_snapshot());

-- Gives refs their positions and their versions, so neither is ever used twice.
CREATE SEQUENCE numbers;

CREATE TABLE objects (
    -- An object is inserted after all that it links to, so a backup in this order can be restored.
    position bigint GENERATED ALWAYS AS IDENTITY,
    is_step boolean NOT NULL,
    id bytea PRIMARY KEY,
    -- The link table as it is, then the rest of the record as a zstd frame.
    data bytea NOT NULL
) WITH (toast_tuple_target = 8160);
ALTER TABLE objects ALTER data SET STORAGE EXTERNAL;
CREATE INDEX objects_in_order ON objects (position);

-- A step changes no indexed column, and the slack lets its new row stay on the same page.
CREATE TABLE refs (
    id bigint NOT NULL UNIQUE,
    -- Zero only inside a commit, in a row that locks the name of a ref which does not exist.
    version bigint NOT NULL DEFAULT 0,
    -- The request_id of the commit that set the version.
    request bigint NOT NULL DEFAULT 0,
    events bigint NOT NULL DEFAULT 0,
    inbox bigint NOT NULL DEFAULT 0,
    drafts bigint NOT NULL DEFAULT 0,
    due_at bigint NOT NULL DEFAULT 0,
    name bytea PRIMARY KEY,
    owner bytea NOT NULL DEFAULT '',
    queue bytea NOT NULL DEFAULT '',
    value bytea NOT NULL DEFAULT ''
) WITH (fillfactor = 50);
CREATE INDEX refs_by_queue ON refs (queue, owner, due_at) WHERE queue <> '';

CREATE TABLE labels (
    ref bigint NOT NULL,
    label bytea NOT NULL,
    PRIMARY KEY (label, ref)
);
CREATE INDEX labels_by_ref ON labels (ref);

CREATE TABLE entries (
    ref bigint NOT NULL,
    number bigint NOT NULL,
    -- As `Log` in ledger.proto numbers them: 1 for events, 2 for the inbox, 3 for drafts.
    log integer NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (ref, log, number)
);

-- The recent commits that wrote no ref, and so left their request_id nowhere else.
CREATE TABLE requests (
    id bigint PRIMARY KEY,
    at timestamptz NOT NULL DEFAULT now()
);

-- An owner is alive while a replica that it attends renews its lease.
CREATE TABLE leases (
    owner bytea NOT NULL,
    replica bigint NOT NULL,
    until timestamptz NOT NULL,
    PRIMARY KEY (owner, replica)
);

-- The `sequence` of each owner's last call to recover its claims.
CREATE TABLE recoveries (
    owner bytea NOT NULL,
    queue bytea NOT NULL,
    sequence bigint NOT NULL,
    PRIMARY KEY (owner, queue)
);

-- What each batch of commits changed, for the watchers in other replicas. A crash empties this
-- table and the next, but it also ends every connection that was relying on them.
CREATE UNLOGGED TABLE changes (
    xid xid8 PRIMARY KEY DEFAULT pg_current_xact_id(),
    origin bigint NOT NULL,
    is_queued boolean NOT NULL,
    news bytea NOT NULL
);

-- The objects that commits have stored or linked to while a collection runs.
CREATE UNLOGGED TABLE pins (id bytea NOT NULL);

-- The keys of the advisory locks.
CREATE FUNCTION lock_key(name text) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended('threadle ' || name, 0);
