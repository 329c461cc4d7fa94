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
    bytes      INTEGER NOT NULL DEFAULT 0,  -- up to the end of the last chunk that had a row here
    live_bytes INTEGER NOT NULL DEFAULT 0,  -- of the chunks that still have one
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
    INSERT INTO pack (id) VALUES (new.pack) ON CONFLICT DO NOTHING;
    UPDATE pack SET live_bytes = live_bytes + new.stored_size,
        bytes = max(bytes, new.pack_offset + new.stored_size) WHERE id = new.pack;
END;
CREATE TRIGGER chunk_moved AFTER UPDATE OF pack ON chunk BEGIN
    UPDATE pack SET live_bytes = live_bytes - old.stored_size WHERE id = old.pack;
    INSERT INTO pack (id) VALUES (new.pack) ON CONFLICT DO NOTHING;
    UPDATE pack SET live_bytes = live_bytes + new.stored_size,
        bytes = max(bytes, new.pack_offset + new.stored_size) WHERE id = new.pack;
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
    kind           INTEGER NOT NULL,        -- 0 a job's artifacts, 1 its logs, 2 a space
    dead           INTEGER NOT NULL DEFAULT 0,  -- its rows are being deleted, a few at a time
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
CREATE INDEX volume_dead ON volume (id) WHERE dead;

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
    by_host   INTEGER,                      -- no job has made or moved the link
    device    INTEGER,
    PRIMARY KEY (volume, ino, epoch)
) WITHOUT ROWID;
CREATE INDEX inode_unsettled ON inode (volume) WHERE state != 0 OR nlink = 0;

-- An inode's extended attributes, apart because they are large and change far less often.
CREATE TABLE xattrs (
    volume INTEGER NOT NULL,
    ino    INTEGER NOT NULL,
    epoch  INTEGER NOT NULL,
    data   BLOB,                            -- each a name, NUL, a 4-byte little-endian size, a value
    PRIMARY KEY (volume, ino, epoch)
);

CREATE TRIGGER inode_added AFTER INSERT ON inode WHEN new.blob IS NOT NULL BEGIN
    UPDATE list SET refs = refs + 1 WHERE id = new.blob;
END;
CREATE TRIGGER inode_changed AFTER UPDATE OF blob ON inode WHEN new.blob IS NOT old.blob BEGIN
    UPDATE list SET refs = refs + 1 WHERE id = new.blob;
    UPDATE list SET refs = refs - 1 WHERE id = old.blob;
END;
CREATE TRIGGER inode_removed AFTER DELETE ON inode BEGIN
    DELETE FROM xattrs WHERE volume = old.volume AND ino = old.ino AND epoch = old.epoch;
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

-- A directory of artifacts with its path, so that moving it rewrites no file's row. Here and in
-- `record` a name is valid UTF-8, `exact` is NULL unless that lost something, and `key` is 63 bits
-- of the exact name's SHA-256.
CREATE TABLE folder (
    volume INTEGER NOT NULL,
    ino    INTEGER NOT NULL,
    epoch  INTEGER NOT NULL,
    gone   INTEGER NOT NULL DEFAULT 0,
    path   TEXT,                            -- ends with '/', but for the root's ''
    exact  BLOB,
    key    INTEGER,
    PRIMARY KEY (volume, ino, epoch)
) WITHOUT ROWID;
CREATE INDEX folder_by_path ON folder (volume, path);

-- What makes the entry of a regular file an artifact.
CREATE TABLE record (
    volume     INTEGER NOT NULL,
    entry      INTEGER NOT NULL,
    epoch      INTEGER NOT NULL,
    gone       INTEGER NOT NULL DEFAULT 0,
    folder     INTEGER,
    ino        INTEGER,
    filename   TEXT,
    exact      BLOB,
    key        INTEGER,
    kind       TEXT,
    mime_type  TEXT,
    created_at INTEGER,
    PRIMARY KEY (volume, entry, epoch)
) WITHOUT ROWID;
CREATE INDEX record_by_name ON record (volume, folder, filename);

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

CREATE TABLE space (
    volume     INTEGER PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL
);

CREATE VIEW current_inode AS SELECT * FROM inode i WHERE NOT gone AND NOT EXISTS
    (SELECT 1 FROM inode n WHERE n.volume = i.volume AND n.ino = i.ino AND n.epoch > i.epoch);
CREATE VIEW current_entry AS SELECT * FROM entry e WHERE NOT gone AND NOT EXISTS
    (SELECT 1 FROM entry n
     WHERE n.volume = e.volume AND n.parent = e.parent AND n.id = e.id AND n.epoch > e.epoch);
CREATE VIEW current_folder AS SELECT * FROM folder f WHERE NOT gone AND NOT EXISTS
    (SELECT 1 FROM folder n WHERE n.volume = f.volume AND n.ino = f.ino AND n.epoch > f.epoch);
CREATE VIEW current_record AS SELECT * FROM record r WHERE NOT gone AND NOT EXISTS
    (SELECT 1 FROM record n WHERE n.volume = r.volume AND n.entry = r.entry AND n.epoch > r.epoch);

CREATE VIEW artifact_detail AS SELECT
    r.volume, r.folder, r.entry,
    'art_' || j.nonce || printf('%016x', (f.key | r.key) - (f.key & r.key)) AS artifact_id,  -- xor
    j.name AS job_id,
    f.path || r.filename AS path,
    CASE WHEN ifnull(f.exact, r.exact) IS NOT NULL
        THEN ifnull(f.exact, f.path) || ifnull(r.exact, r.filename) END AS exact_path,
    r.filename,
    r.kind,
    r.mime_type,
    i.size AS size_bytes,
    CASE WHEN i.state = 0 THEN (SELECT lower(hex(sha256)) FROM list WHERE id = i.blob) END
        AS sha256,
    CASE WHEN i.state != 0 THEN 'pending' WHEN i.cut THEN 'incomplete' ELSE 'available' END
        AS status,
    strftime('%Y-%m-%dT%H:%M:%fZ', r.created_at / 1000000 / 1000.0, 'unixepoch') AS created_at
FROM job j
CROSS JOIN current_folder f ON f.volume = j.volume
CROSS JOIN current_record r ON r.volume = f.volume AND r.folder = f.ino
CROSS JOIN current_inode i ON i.volume = r.volume AND i.ino = r.ino;

CREATE VIEW artifacts AS SELECT
    artifact_id, job_id, path, filename, kind, mime_type, size_bytes, sha256,
    NULL AS title, NULL AS caption, 0 AS inline, status, created_at,
    '/v1/jobs/' || job_id || '/artifacts/' || artifact_id || '/content' AS content_url
FROM artifact_detail;

CREATE VIEW jobs AS SELECT
    j.name AS job_id, status, error,
    strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000000 / 1000.0, 'unixepoch') AS created_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', finished_at / 1000000 / 1000.0, 'unixepoch') AS finished_at,
    exit_code, end_reason, t.name AS tenant, labels, policy_hash, command, usage, paused, pushed
FROM job j
JOIN volume v ON v.id = j.volume
JOIN tenant t ON t.id = v.tenant;
