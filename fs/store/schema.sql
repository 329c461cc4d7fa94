-- jobs.db. Only the views `jobs` and `artifacts` are an interface; docs/store.md explains the rest.
-- Times are nanoseconds since 1970. Chunks and lists take their ids from one sequence.

-- Content is shared within a tenant only: a faster write would tell one what another has stored.
CREATE TABLE tenant (
    id   INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);
INSERT INTO tenant VALUES (1, 'default');

-- A run of stored chunks: the file packs/<id>.db, or an object with the same bytes at the same
-- offsets, or both.
CREATE TABLE pack (
    id         INTEGER PRIMARY KEY,
    live_bytes INTEGER NOT NULL DEFAULT 0,  -- of the chunks that still have a row here
    local      INTEGER NOT NULL DEFAULT 1,
    remote_key TEXT
);

CREATE TABLE chunk (
    id          INTEGER PRIMARY KEY,
    tenant      INTEGER NOT NULL,
    xxh3        BLOB NOT NULL,              -- finds and checks the bytes, but is no identity
    size        INTEGER NOT NULL,
    codec       INTEGER NOT NULL,           -- 0 plain, 1 zstd
    stored_size INTEGER NOT NULL,
    pack        INTEGER,                    -- NULL: in inline_chunk
    pack_offset INTEGER,
    refs        INTEGER NOT NULL DEFAULT 0  -- extents of lists that name it
);
CREATE INDEX chunk_by_hash ON chunk (xxh3);
CREATE INDEX chunk_by_pack ON chunk (pack, pack_offset) WHERE pack IS NOT NULL;
CREATE INDEX chunk_unused ON chunk (id) WHERE refs = 0;

CREATE TABLE inline_chunk (
    id   INTEGER PRIMARY KEY,
    data BLOB NOT NULL
);

CREATE TRIGGER chunk_added AFTER INSERT ON chunk WHEN new.pack IS NOT NULL BEGIN
    INSERT INTO pack (id, live_bytes) VALUES (new.pack, new.stored_size)
        ON CONFLICT (id) DO UPDATE SET live_bytes = live_bytes + new.stored_size;
END;
CREATE TRIGGER chunk_removed AFTER DELETE ON chunk BEGIN
    UPDATE pack SET live_bytes = live_bytes - old.stored_size WHERE id = old.pack;
    DELETE FROM inline_chunk WHERE id = old.id;
END;

-- At depth 0, the extents of one 4 MiB span of a file; at depth 1, the spans of a larger file,
-- so that its versions share those that didn't change. A list that an inode names is a blob.
CREATE TABLE list (
    id     INTEGER PRIMARY KEY,
    tenant INTEGER NOT NULL,
    depth  INTEGER NOT NULL,
    size   INTEGER NOT NULL,
    sha256 BLOB,                            -- of a blob that has settled
    refs   INTEGER NOT NULL DEFAULT 0,      -- inodes and lists that name it
    items  BLOB NOT NULL
);
CREATE INDEX list_by_hash ON list (substr(sha256, 1, 8)) WHERE sha256 IS NOT NULL;
CREATE INDEX list_unused ON list (id) WHERE refs = 0;

-- A tree of files with its quotas. Its inodes, entries and records are versioned: a change is
-- written in the volume's current epoch, and the state as of an epoch is each key's latest row up
-- to it, unless that row is `gone`. A checkpoint is thus a number, and a fork a new volume that
-- falls back on `base` as of `base_epoch`; neither copies a row.
CREATE TABLE volume (
    id             INTEGER PRIMARY KEY,
    tenant         INTEGER NOT NULL,
    kind           INTEGER NOT NULL,        -- 0 a job's artifacts, 1 its logs
    epoch          INTEGER NOT NULL DEFAULT 1,
    base           INTEGER,
    base_epoch     INTEGER,
    next_id        INTEGER NOT NULL,        -- for inodes and entries; never used twice
    bytes          INTEGER NOT NULL,
    files          INTEGER NOT NULL,
    name_bytes     INTEGER NOT NULL,
    max_bytes      INTEGER NOT NULL,
    max_file_bytes INTEGER NOT NULL,
    max_files      INTEGER NOT NULL
);

CREATE TABLE inode (
    volume    INTEGER NOT NULL,
    ino       INTEGER NOT NULL,
    epoch     INTEGER NOT NULL,
    gone      INTEGER NOT NULL DEFAULT 0,
    parent    INTEGER,                      -- the directory that holds it; 0 after a hard link
    mode      INTEGER,
    uid       INTEGER,                      -- -1: the jobs' user, whoever that is on this host
    gid       INTEGER,
    nlink     INTEGER,                      -- 0: unlinked and still open
    size      INTEGER,
    allocated INTEGER,                      -- size less the holes
    atime     INTEGER,
    mtime     INTEGER,
    ctime     INTEGER,
    blob      INTEGER,
    state     INTEGER,                      -- 0 settled, 1 being written, 2 closed, not yet hashed
    cut       INTEGER,                      -- jobfs cut its writer off
    target    BLOB,                         -- of a symbolic link
    PRIMARY KEY (volume, ino, epoch)
) WITHOUT ROWID;

CREATE TRIGGER inode_added AFTER INSERT ON inode WHEN new.blob IS NOT NULL BEGIN
    UPDATE list SET refs = refs + 1 WHERE id = new.blob;
END;
CREATE TRIGGER inode_changed AFTER UPDATE OF blob ON inode WHEN new.blob IS NOT old.blob BEGIN
    UPDATE list SET refs = refs + 1 WHERE id = new.blob;
    UPDATE list SET refs = refs - 1 WHERE id = old.blob;
END;
CREATE TRIGGER inode_removed AFTER DELETE ON inode WHEN old.blob IS NOT NULL BEGIN
    UPDATE list SET refs = refs - 1 WHERE id = old.blob;
END;

-- A name in a directory. Its id is its place in a listing, and lasts as long as the name does.
CREATE TABLE entry (
    volume INTEGER NOT NULL,
    parent INTEGER NOT NULL,
    id     INTEGER NOT NULL,
    epoch  INTEGER NOT NULL,
    gone   INTEGER NOT NULL DEFAULT 0,
    name   BLOB,
    ino    INTEGER,
    PRIMARY KEY (volume, parent, id, epoch)
) WITHOUT ROWID;

-- What makes the entry of a regular file an artifact.
CREATE TABLE record (
    volume     INTEGER NOT NULL,
    entry      INTEGER NOT NULL,
    epoch      INTEGER NOT NULL,
    gone       INTEGER NOT NULL DEFAULT 0,
    ino        INTEGER,
    path       TEXT,                        -- always valid UTF-8
    exact_path BLOB,                        -- NULL unless that lost something
    path_key   BLOB,                        -- the half of the artifact's id that its path gives
    kind       TEXT,
    mime_type  TEXT,
    created_at INTEGER,
    PRIMARY KEY (volume, entry, epoch)
) WITHOUT ROWID;
CREATE INDEX record_by_path ON record (volume, path);

CREATE TABLE job (
    volume      INTEGER PRIMARY KEY,        -- of its artifacts
    logs        INTEGER NOT NULL,
    name        TEXT NOT NULL UNIQUE,
    nonce       TEXT NOT NULL,              -- the half of its artifacts' ids that the job gives
    status      TEXT NOT NULL,
    end_reason  TEXT,
    error       TEXT,
    exit_code   INTEGER,
    created_at  INTEGER NOT NULL,
    finished_at INTEGER,
    policy_hash TEXT NOT NULL,
    command     TEXT NOT NULL,              -- JSON, as are the next two
    labels      TEXT NOT NULL,
    usage       TEXT NOT NULL,
    paused      INTEGER NOT NULL DEFAULT 0,
    pushed      INTEGER NOT NULL DEFAULT 0
);

CREATE VIEW current_inode AS SELECT * FROM inode i WHERE NOT gone AND NOT EXISTS
    (SELECT 1 FROM inode n WHERE n.volume = i.volume AND n.ino = i.ino AND n.epoch > i.epoch);
CREATE VIEW current_entry AS SELECT * FROM entry e WHERE NOT gone AND NOT EXISTS
    (SELECT 1 FROM entry n
     WHERE n.volume = e.volume AND n.parent = e.parent AND n.id = e.id AND n.epoch > e.epoch);
CREATE VIEW current_record AS SELECT * FROM record r WHERE NOT gone AND NOT EXISTS
    (SELECT 1 FROM record n WHERE n.volume = r.volume AND n.entry = r.entry AND n.epoch > r.epoch);

CREATE VIEW artifact_detail AS SELECT
    r.volume, r.entry, r.exact_path,
    'art_' || j.nonce || lower(hex(r.path_key)) AS artifact_id,
    j.name AS job_id,
    r.path,
    -- Trimming every character but '/' from the right leaves the directory.
    substr(r.path, length(rtrim(r.path, replace(r.path, '/', ''))) + 1) AS filename,
    r.kind,
    r.mime_type,
    i.size AS size_bytes,
    CASE WHEN i.state = 0 THEN (SELECT lower(hex(sha256)) FROM list WHERE id = i.blob) END
        AS sha256,
    CASE WHEN i.state != 0 THEN 'pending' WHEN i.cut THEN 'incomplete' ELSE 'available' END
        AS status,
    strftime('%Y-%m-%dT%H:%M:%fZ', r.created_at / 1000000 / 1000.0, 'unixepoch') AS created_at,
    '/v1/jobs/' || j.name || '/artifacts/art_' || j.nonce || lower(hex(r.path_key)) || '/content'
        AS content_url
FROM job j
JOIN current_record r ON r.volume = j.volume
JOIN current_inode i ON i.volume = r.volume AND i.ino = r.ino;

CREATE VIEW artifacts AS SELECT
    artifact_id, job_id, path, filename, kind, mime_type, size_bytes, sha256,
    NULL AS title, NULL AS caption, 0 AS inline, status, created_at, content_url
FROM artifact_detail;

CREATE VIEW jobs AS SELECT
    j.name AS job_id, status, error,
    strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000000 / 1000.0, 'unixepoch') AS created_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', finished_at / 1000000 / 1000.0, 'unixepoch') AS finished_at,
    exit_code, end_reason, t.name AS tenant, labels, policy_hash, command, usage, paused, pushed
FROM job j
JOIN volume v ON v.id = j.volume
JOIN tenant t ON t.id = v.tenant;
