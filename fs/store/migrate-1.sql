-- From format 1 to format 2. schema.sql explains what this adds.

CREATE TABLE instance (
    id            INTEGER PRIMARY KEY,
    file_id       INTEGER NOT NULL,
    restored_upto INTEGER NOT NULL
);

CREATE TABLE command_paths (
    job    INTEGER NOT NULL,
    number INTEGER NOT NULL,
    hashes BLOB NOT NULL,
    PRIMARY KEY (job, number)
);
CREATE TRIGGER checkpoint_removed AFTER DELETE ON checkpoint BEGIN
    DELETE FROM command_paths WHERE job = old.job AND number = old.number;
END;

ALTER TABLE job ADD COLUMN is_trial INTEGER NOT NULL DEFAULT 0;

CREATE TABLE remote_address (
    id       INTEGER PRIMARY KEY,
    endpoint TEXT NOT NULL,
    path     TEXT NOT NULL
);

ALTER TABLE volume ADD COLUMN artifacts_dir TEXT;
UPDATE volume SET artifacts_dir = '/home/user' WHERE is_home;
ALTER TABLE volume DROP COLUMN is_home;
DROP TRIGGER volume_added;
CREATE TRIGGER volume_added AFTER INSERT ON volume WHEN new.kind NOT IN (3, 5) BEGIN
    INSERT INTO layer VALUES (new.id, new.id, 1 << 62);
END;

ALTER TABLE checkpoint ADD COLUMN root INTEGER;
ALTER TABLE inode ADD COLUMN btime INTEGER;
CREATE INDEX inode_sandbox_owned ON inode (volume) WHERE uid >> 16 = 0xfffe OR gid >> 16 = 0xfffe;

ALTER TABLE job ADD COLUMN root INTEGER;
ALTER TABLE job ADD COLUMN image INTEGER;
ALTER TABLE job ADD COLUMN image_name TEXT;
ALTER TABLE job ADD COLUMN template TEXT;
ALTER TABLE job ADD COLUMN user_id INTEGER NOT NULL DEFAULT 1000;
ALTER TABLE job ADD COLUMN group_id INTEGER NOT NULL DEFAULT 1000;
CREATE INDEX job_by_image ON job (image) WHERE image IS NOT NULL;

CREATE TABLE image (
    id         INTEGER PRIMARY KEY,
    tenant     INTEGER NOT NULL,
    name       TEXT,
    source     TEXT,
    is_shared  INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    config     TEXT NOT NULL,
    UNIQUE (tenant, name)
);

CREATE TABLE image_layer (
    image    INTEGER NOT NULL,
    position INTEGER NOT NULL,
    volume   INTEGER NOT NULL,
    PRIMARY KEY (image, position)
) WITHOUT ROWID;
CREATE TRIGGER image_removed AFTER DELETE ON image BEGIN
    DELETE FROM image_layer WHERE image = old.id;
END;

DROP VIEW jobs;
CREATE VIEW jobs AS SELECT
    j.name AS job_id, status, error,
    strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000000 / 1000.0, 'unixepoch') AS created_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', finished_at / 1000000 / 1000.0, 'unixepoch') AS finished_at,
    exit_code, end_reason, t.name AS tenant, labels, policy_hash, command, usage, paused, pushed,
    policy, image_name AS image, template, artifacts_dir
FROM job j
JOIN volume v ON v.id = j.volume
JOIN tenant t ON t.id = v.tenant;
