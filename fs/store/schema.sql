-- jobs.db. Only the views `jobs` and `artifacts` are an interface; docs/store.md explains the rest.
-- Times are nanoseconds since 1970. Chunks and lists take their ids from one sequence.

-- At most one row, by which a copy of the store knows that it is one: see internal.h.
CREATE TABLE instance (
    id            INTEGER PRIMARY KEY,
    file_id       INTEGER NOT NULL,         -- identifies the file `instance` beside jobs.db
    restored_upto INTEGER NOT NULL          -- jobs up to this volume came with a copy; 0 for none
);

-- Content is shared within a tenant only: a faster write would tell one what another has stored.
CREATE TABLE tenant (
    id   INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
);
INSERT INTO tenant VALUES (1, 'default');

CREATE TABLE key (
    id         TEXT NOT NULL UNIQUE,
    sha256     BLOB NOT NULL UNIQUE,        -- of the key, which itself is kept nowhere
    tenant     INTEGER NOT NULL,
    note       TEXT,
    is_sign_in INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    revoked_at INTEGER
);

-- A run of stored chunks: the file packs/<id>.db.
CREATE TABLE pack (
    id         INTEGER PRIMARY KEY,
    bytes      INTEGER NOT NULL DEFAULT 0,  -- up to the end of the last chunk that had a row here
    live_bytes INTEGER NOT NULL DEFAULT 0   -- of the chunks that still have one
);

CREATE TABLE chunk (
    id          INTEGER PRIMARY KEY,
    tenant      INTEGER NOT NULL,
    xxh3        BLOB NOT NULL,              -- finds and checks the bytes, but is no identity
    size        INTEGER NOT NULL,
    codec       INTEGER NOT NULL,           -- 0 plain, 1 zstd
    stored_size INTEGER NOT NULL,
    pack        INTEGER,                    -- NULL: in inline_chunk, or else only in the bucket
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
    INSERT INTO pack (id) SELECT new.pack WHERE new.pack IS NOT NULL ON CONFLICT DO NOTHING;
    UPDATE pack SET live_bytes = live_bytes + new.stored_size,
        bytes = max(bytes, new.pack_offset + new.stored_size) WHERE id = new.pack;
END;
CREATE TRIGGER chunk_removed AFTER DELETE ON chunk BEGIN
    UPDATE pack SET live_bytes = live_bytes - old.stored_size WHERE id = old.pack;
    DELETE FROM inline_chunk WHERE id = old.id;
    DELETE FROM remote_place WHERE chunk = old.id;
    DELETE FROM remote_held WHERE chunk = old.id;
END;

-- At depth 0, the extents of one 4 MiB span of a file; at depth 1, the spans of a larger file,
-- so that its versions share those that didn't change. A list that an inode names is a blob.
CREATE TABLE list (
    id     INTEGER PRIMARY KEY,
    tenant INTEGER NOT NULL,
    depth  INTEGER NOT NULL,
    size   INTEGER NOT NULL,
    sha256 BLOB,                            -- of a finalized blob
    type   TEXT,                            -- what its bytes are, once they were examined
    refs   INTEGER NOT NULL DEFAULT 0,      -- inodes and lists that name it
    items  BLOB NOT NULL,
    is_hearsay INTEGER NOT NULL             -- its sha256 is from another host, and unverified
);
CREATE INDEX list_by_hash ON list (substr(sha256, 1, 8)) WHERE sha256 IS NOT NULL;
CREATE INDEX list_unused ON list (id) WHERE refs = 0;

-- A tree of files with its quotas. Its inodes, xattrs, entries and records are versioned: a change
-- is written in the volume's current epoch, beside the rows of earlier ones.
CREATE TABLE volume (
    id             INTEGER PRIMARY KEY,
    tenant         INTEGER NOT NULL,
    kind           INTEGER NOT NULL,        -- 0 a job's artifacts, 1 its logs, 2 a space, 3 a checkpoint,
                                            -- 4 a job's root, 5 its checkpoint, 6 an image's layer
    dead           INTEGER NOT NULL DEFAULT 0,  -- 1 removed; 2 and left only for others' layers
    stale          INTEGER NOT NULL DEFAULT 0,  -- not 0: it may have rows that no layer shows
    epoch          INTEGER NOT NULL,
    first_id       INTEGER NOT NULL,        -- next_id when the epoch began
    next_id        INTEGER NOT NULL,        -- for inodes and entries; never used twice
    exact          INTEGER NOT NULL,        -- its records are up to date, and it counts no unlinked file
    bytes          INTEGER NOT NULL,
    files          INTEGER NOT NULL,
    name_bytes     INTEGER NOT NULL,
    file_names     INTEGER NOT NULL,        -- of regular files
    cut_names      INTEGER NOT NULL,        -- of those that are incomplete
    history_bytes  INTEGER NOT NULL,        -- that only its checkpoints hold
    max_bytes      INTEGER NOT NULL,
    max_file_bytes INTEGER NOT NULL,
    max_files      INTEGER NOT NULL,
    artifacts_dir  TEXT                     -- where else its sandbox shows it, which links may name
);
CREATE INDEX volume_dead ON volume (id) WHERE dead = 1;
CREATE INDEX volume_stale ON volume (id) WHERE stale;

-- A volume shows, of each key, the row with the highest epoch in any of its layers, unless that row
-- is `gone`. A checkpoint has its job's layers up to an epoch, and a fork adds its own to those of
-- its source, going on with the next epoch. So neither copies a row.
CREATE TABLE layer (
    volume INTEGER NOT NULL,
    source INTEGER NOT NULL,
    upto   INTEGER NOT NULL,
    PRIMARY KEY (volume, source)
) WITHOUT ROWID;
CREATE INDEX layer_by_source ON layer (source, upto);

CREATE TRIGGER volume_added AFTER INSERT ON volume WHEN new.kind NOT IN (3, 5) BEGIN
    INSERT INTO layer VALUES (new.id, new.id, 1 << 62);
END;

CREATE TABLE checkpoint (
    job      INTEGER NOT NULL,              -- the volume of its artifacts
    number   INTEGER NOT NULL,              -- of the command that it ends; plus 2^31 if it was
                                            -- taken as that command started
    volume   INTEGER UNIQUE,                -- NULL: number 0 was dropped; with no row it is empty
    previous INTEGER NOT NULL,              -- the checkpoint at which its command started
    root     INTEGER,                       -- the volume that shows the job's root, if it has one
    PRIMARY KEY (job, number)
) WITHOUT ROWID;

-- The paths that a command was the last to change, where others changed files while it ran.
-- A command with no row here made all the changes since the checkpoint `previous`.
CREATE TABLE command_paths (
    job    INTEGER NOT NULL,
    number INTEGER NOT NULL,
    hashes BLOB NOT NULL,                   -- XXH3-64 of each path, big-endian, in rising order
    PRIMARY KEY (job, number)
);
CREATE TRIGGER checkpoint_removed AFTER DELETE ON checkpoint BEGIN
    DELETE FROM command_paths WHERE job = old.job AND number = old.number;
END;

CREATE TABLE inode (
    volume    INTEGER NOT NULL,
    ino       INTEGER NOT NULL,
    epoch     INTEGER NOT NULL,
    gone      INTEGER NOT NULL DEFAULT 0,
    parent    INTEGER,                      -- the directory that holds it; 0 after a hard link
    mode      INTEGER,
    uid       INTEGER,                      -- -1: the job's user, whoever that is; 0xfffe0000 + N:
                                            -- a sandbox's id N, which in kinds 4 to 6 is just N
    gid       INTEGER,
    nlink     INTEGER,                      -- 0: unlinked and still open
    size      INTEGER,
    allocated INTEGER,                      -- size less the holes
    atime     INTEGER,
    mtime     INTEGER,
    ctime     INTEGER,
    blob      INTEGER,
    state     INTEGER,                      -- 0 finalized, 1 being written, 2 closed, not yet hashed
    cut       INTEGER,                      -- incomplete: jobfs cut its writer off
    target    BLOB,                         -- of a symbolic link
    by_host   INTEGER,                      -- no job has made or moved the link
    device    INTEGER,
    author    INTEGER,                      -- the command that last wrote it
    btime     INTEGER,                      -- its birth; null for a file from format 1
    PRIMARY KEY (volume, ino, epoch)
) WITHOUT ROWID;
CREATE INDEX inode_unsettled ON inode (volume) WHERE state != 0 OR nlink = 0;
CREATE INDEX inode_sandbox_owned ON inode (volume) WHERE uid >> 16 = 0xfffe OR gid >> 16 = 0xfffe;

-- An inode's extended attributes, apart because they are large and change far less often.
CREATE TABLE xattrs (
    volume INTEGER NOT NULL,
    ino    INTEGER NOT NULL,
    epoch  INTEGER NOT NULL,
    gone   INTEGER NOT NULL DEFAULT 0,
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

-- What was last published about a path in a job's artifacts. It follows the tree by a moment.
CREATE TABLE record (
    volume     INTEGER NOT NULL,
    path       BLOB NOT NULL,
    epoch      INTEGER NOT NULL,
    gone       INTEGER NOT NULL DEFAULT 0,
    shown      TEXT,                        -- the path as valid UTF-8, if it isn't
    key        INTEGER,                     -- 64 bits of the path's SHA-256
    ino        INTEGER,
    mode       INTEGER,
    size       INTEGER,
    sha256     BLOB,                        -- of a link, its target's
    status     TEXT,                        -- NULL for a link, which is only counted
    kind       TEXT,
    mime_type  TEXT,
    title      TEXT,
    caption    TEXT,
    inline     INTEGER,
    created_at INTEGER,
    author     INTEGER,
    sources    TEXT,                        -- JSON: a hash, or null, by path
    told       INTEGER,                     -- a digest of what its last event said
    offered    INTEGER,                     -- an artifact.update has named it
    PRIMARY KEY (volume, path, epoch)
) WITHOUT ROWID;
CREATE INDEX record_by_ino ON record (volume, ino);
CREATE INDEX record_by_key ON record (volume, key);

CREATE TABLE command (
    volume INTEGER NOT NULL,
    id     INTEGER NOT NULL,                -- its job's volume << 32 | its number
    text   TEXT NOT NULL,
    PRIMARY KEY (volume, id)
) WITHOUT ROWID;

-- A run of whole lines of a job's events.jsonl, compressed with zstd if `data` is shorter than that.
CREATE TABLE events (
    job     INTEGER NOT NULL,
    last_id INTEGER NOT NULL,
    start   INTEGER NOT NULL,
    stop    INTEGER NOT NULL,
    data    BLOB NOT NULL,
    PRIMARY KEY (job, last_id),
    UNIQUE (job, stop)
);

CREATE TABLE job (
    volume      INTEGER PRIMARY KEY,        -- of its artifacts
    logs        INTEGER NOT NULL,
    name        TEXT NOT NULL UNIQUE,
    nonce       TEXT NOT NULL,              -- the half of its artifacts' ids that the job gives
    token       TEXT NOT NULL,              -- random; its id as a sandbox
    status      TEXT NOT NULL,
    end_reason  TEXT,
    error       TEXT,
    exit_code   INTEGER,
    created_at  INTEGER NOT NULL,
    finished_at INTEGER,
    policy_hash TEXT NOT NULL,
    command     TEXT NOT NULL,              -- JSON, as are the next three
    labels      TEXT NOT NULL,
    usage       TEXT NOT NULL,
    policy      TEXT,
    paused      INTEGER NOT NULL DEFAULT 0,
    pushed      INTEGER NOT NULL DEFAULT 0,
    is_trial    INTEGER NOT NULL DEFAULT 0, -- made by `policy check`; deleted at the next start
    root        INTEGER,                    -- the volume of its changes to its root
    image       INTEGER,
    image_name  TEXT,                       -- as the job asked for it; it may have changed since
    template    TEXT,
    user_id     INTEGER NOT NULL DEFAULT 1000,  -- in the sandbox
    group_id    INTEGER NOT NULL DEFAULT 1000
);
CREATE INDEX job_waiting ON job (volume) WHERE NOT pushed;
CREATE INDEX job_by_image ON job (image) WHERE image IS NOT NULL;

-- A root file system: a list of volumes that overlayfs merges. They are no rows of the table `layer`.
CREATE TABLE image (
    id         INTEGER PRIMARY KEY,
    tenant     INTEGER NOT NULL,
    name       TEXT,                        -- NULL: it lasts only while a job or a template uses it
    source     TEXT,                        -- of a template's root: which version of which file
    is_shared  INTEGER NOT NULL,            -- every tenant may start from it
    created_at INTEGER NOT NULL,
    config     TEXT NOT NULL,               -- JSON: its OCI configuration
    UNIQUE (tenant, name)
);

CREATE TABLE image_layer (
    image    INTEGER NOT NULL,
    position INTEGER NOT NULL,              -- 0 is the top
    volume   INTEGER NOT NULL,              -- other images may have it too
    PRIMARY KEY (image, position)
) WITHOUT ROWID;
CREATE TRIGGER image_removed AFTER DELETE ON image BEGIN
    DELETE FROM image_layer WHERE image = old.id;
END;

CREATE TABLE space (
    volume     INTEGER PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at INTEGER NOT NULL
);

-- At most one row: the bucket that the tables below are about.
CREATE TABLE remote_address (
    id       INTEGER PRIMARY KEY,
    endpoint TEXT NOT NULL,
    path     TEXT NOT NULL                  -- BUCKET/PREFIX
);

-- A job whose manifest is in the bucket, or may be. The manifest's key is its stamp and uid.
CREATE TABLE remote_job (
    job          INTEGER PRIMARY KEY,
    uid          TEXT NOT NULL UNIQUE,
    stamp        INTEGER NOT NULL,
    is_own       INTEGER NOT NULL,           -- it ran in this store
    retention    INTEGER NOT NULL DEFAULT 0, -- of the host that ran it, if that is another
    is_withdrawn INTEGER NOT NULL DEFAULT 0  -- the bucket has removed it, and so will we
);
CREATE INDEX remote_job_withdrawn ON remote_job (job) WHERE is_withdrawn;

-- A job that was removed here, until its tombstone has been written and then listed.
CREATE TABLE remote_removal (
    uid     TEXT PRIMARY KEY,
    stamp   INTEGER NOT NULL,
    is_sent INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- The bucket's packs that a job's manifest names, or that were sent for it so far.
CREATE TABLE remote_use (
    pack       TEXT NOT NULL,
    job        INTEGER NOT NULL,
    is_doubted INTEGER NOT NULL,            -- it was found missing or condemned
    PRIMARY KEY (pack, job)
) WITHOUT ROWID;
CREATE INDEX remote_use_by_job ON remote_use (job);

CREATE TRIGGER job_removed AFTER DELETE ON job BEGIN
    INSERT OR IGNORE INTO remote_removal (uid, stamp)
        SELECT uid, stamp FROM remote_job WHERE job = old.volume AND NOT is_withdrawn;
    DELETE FROM remote_job WHERE job = old.volume;
    DELETE FROM remote_use WHERE job = old.volume;
END;

-- Where the bucket has a chunk, and how it is stored there.
CREATE TABLE remote_place (
    chunk       INTEGER NOT NULL,
    pack        TEXT NOT NULL,
    offset      INTEGER NOT NULL,
    codec       INTEGER NOT NULL,
    stored_size INTEGER NOT NULL,
    sha256      BLOB NOT NULL,              -- the chunk's identity between hosts
    is_proven   INTEGER NOT NULL,           -- we have written or read it there
    PRIMARY KEY (chunk, pack)
) WITHOUT ROWID;
CREATE INDEX remote_place_by_hash ON remote_place (substr(sha256, 1, 8));

-- The chunks that are both here and there, in the order in which they are evicted.
CREATE TABLE remote_held (
    id    INTEGER PRIMARY KEY,
    chunk INTEGER NOT NULL UNIQUE,
    bytes INTEGER NOT NULL
);

-- At most one row: when the bucket is next to be swept, in its own seconds.
CREATE TABLE remote_sweep (
    id     INTEGER PRIMARY KEY,
    due_at INTEGER NOT NULL
);

-- The row that the volume `viewer` has for each key, even if it is `gone`.
CREATE VIEW latest_inode AS SELECT l.volume AS viewer, r.*
FROM layer l CROSS JOIN inode r ON r.volume = l.source AND r.epoch <= l.upto
WHERE NOT EXISTS (SELECT 1 FROM layer m CROSS JOIN inode n ON n.volume = m.source
    AND n.ino = r.ino AND n.epoch > r.epoch AND n.epoch <= m.upto
    WHERE m.volume = l.volume AND m.upto > r.epoch);
CREATE VIEW latest_xattrs AS SELECT l.volume AS viewer, r.*
FROM layer l CROSS JOIN xattrs r ON r.volume = l.source AND r.epoch <= l.upto
WHERE NOT EXISTS (SELECT 1 FROM layer m CROSS JOIN xattrs n ON n.volume = m.source
    AND n.ino = r.ino AND n.epoch > r.epoch AND n.epoch <= m.upto
    WHERE m.volume = l.volume AND m.upto > r.epoch);
CREATE VIEW latest_entry AS SELECT l.volume AS viewer, r.*
FROM layer l CROSS JOIN entry r ON r.volume = l.source AND r.epoch <= l.upto
WHERE NOT EXISTS (SELECT 1 FROM layer m CROSS JOIN entry n ON n.volume = m.source
    AND n.parent = r.parent AND n.id = r.id AND n.epoch > r.epoch AND n.epoch <= m.upto
    WHERE m.volume = l.volume AND m.upto > r.epoch);
CREATE VIEW latest_record AS SELECT l.volume AS viewer, r.*
FROM layer l CROSS JOIN record r ON r.volume = l.source AND r.epoch <= l.upto
WHERE NOT EXISTS (SELECT 1 FROM layer m CROSS JOIN record n ON n.volume = m.source
    AND n.path = r.path AND n.epoch > r.epoch AND n.epoch <= m.upto
    WHERE m.volume = l.volume AND m.upto > r.epoch);

CREATE VIEW artifact_detail AS SELECT
    r.viewer, r.path AS exact_path, r.shown, r.key,
    'art_' || j.nonce || printf('%016x', r.key) AS artifact_id,
    j.name AS job_id,
    ifnull(r.shown, CAST(r.path AS TEXT)) AS path,
    r.kind, r.mime_type, r.size AS size_bytes, nullif(lower(hex(r.sha256)), '') AS sha256,
    r.title, r.caption, r.inline, r.status,
    strftime('%Y-%m-%dT%H:%M:%fZ', r.created_at / 1000000 / 1000.0, 'unixepoch') AS created_at,
    (SELECT c.text FROM layer l CROSS JOIN command c ON c.volume = l.source AND c.id = r.author
     WHERE l.volume = r.viewer) AS command,
    r.sources
FROM job j CROSS JOIN latest_record r ON r.viewer = j.volume
WHERE r.status IS NOT NULL;

CREATE VIEW artifacts AS SELECT
    artifact_id, job_id, path,
    substr(path, length(rtrim(path, replace(path, '/', ''))) + 1) AS filename,
    kind, mime_type, size_bytes, sha256, title, caption, inline, status, created_at,
    '/v1/jobs/' || job_id || '/artifacts/' || artifact_id || '/content' AS content_url,
    json_object('command', command, 'input_file_hashes', json(ifnull(sources, '{}'))) AS provenance
FROM artifact_detail;

CREATE VIEW jobs AS SELECT
    j.name AS job_id, status, error,
    strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000000 / 1000.0, 'unixepoch') AS created_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', finished_at / 1000000 / 1000.0, 'unixepoch') AS finished_at,
    exit_code, end_reason, t.name AS tenant, labels, policy_hash, command, usage, paused, pushed,
    policy, image_name AS image, template, artifacts_dir
FROM job j
JOIN volume v ON v.id = j.volume
JOIN tenant t ON t.id = v.tenant;
