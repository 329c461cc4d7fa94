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
