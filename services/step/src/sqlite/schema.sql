-- Rows are appended in commit order, and found through index.sql by `key`, the first eight bytes
-- of their hash.
CREATE TABLE objects (
    id INTEGER PRIMARY KEY,
    key INTEGER NOT NULL,
    rest_of_hash BLOB NOT NULL,
    is_step INTEGER NOT NULL,
    -- The link table as it is, then the rest of the record as a zstd frame.
    data BLOB NOT NULL
);

CREATE TABLE refs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    version INTEGER NOT NULL,
    -- The request_id of the commit that set the version.
    request INTEGER NOT NULL DEFAULT 0,
    events INTEGER NOT NULL DEFAULT 0,
    inbox INTEGER NOT NULL DEFAULT 0,
    drafts INTEGER NOT NULL DEFAULT 0,
    owner TEXT NOT NULL DEFAULT '',
    queue TEXT,
    due_at INTEGER NOT NULL DEFAULT 0,
    value BLOB NOT NULL
);
CREATE INDEX refs_by_queue ON refs (queue, owner, due_at) WHERE queue IS NOT NULL;

CREATE TABLE labels (
    label TEXT NOT NULL,
    ref INTEGER NOT NULL,
    PRIMARY KEY (label, ref)
) WITHOUT ROWID;
CREATE INDEX labels_by_ref ON labels (ref);

-- Every log's entries, in commit order. Other processes read the new rows to learn what changed,
-- so the last row is never deleted: a deleted ref leaves a row with ref 0, its time and its name.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY,
    ref INTEGER NOT NULL,
    log INTEGER NOT NULL,
    number INTEGER NOT NULL,
    value BLOB NOT NULL
);
CREATE INDEX entries_by_ref ON entries (ref, log, number);
