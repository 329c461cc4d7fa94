jobfs-store(5)

# NAME

jobfs-store - the directory in which jobfs keeps jobs, and its mount

# THE DIRECTORY

Stop its daemon and copy it, or run *jobfs backup*: the copy works for another
user and on another host. It keeps the jobs that it came with, whatever
retention or the bucket says, until *jobfs confirm restore*.

_jobs.db_
	SQLite: jobs, images, trees, records, events, and small contents. Other programs
	may read its views *jobs* and *artifacts* at any time, and must not write to it.
	Its *user_version* is the store's format; a newer one is refused.

_packs/_
	SQLite: larger contents, compressed and stored once.

_config.yaml_
	See *jobfs-config*(5).

_service_
	Present if only a service manager starts the daemon. See *jobfsd*(8).

_instance_
	An empty file, by whose birth time a copy knows that it is one.

_control.sock_, _daemon.log_, _reserve_, _cache.db_, _empty/_
	The daemon's own, and made anew if they are missing.

# THE MOUNT

_jobs/ID/artifacts/_
	The job's files. They are live while it runs, and read-only afterwards.

_jobs/ID/files/_
	The same files and directories, read-only and readable whatever their modes.
	It isn't listed. An artifact's *host_path* leads here.

_jobs/ID/checkpoints/N/_
	Its files after command N.

_jobs/ID/root/_
	What a job with a writable root has added to it or changed there, read-only.

_jobs/ID/job.json_, _artifacts.json_, _events.jsonl_
	As *jobfs show --json*, *jobfs ls --json* and *jobfs events* print them.

_jobs/ID/logs/stdout_, _stderr_
	Its output.

_spaces/NAME/_
	A directory that jobs and the host share. *mkdir* makes one.

_latest_
	A link to the newest job.

A settled file has the extended attributes *user.jobfs.sha256*,
*user.jobfs.mime_type*, *user.jobfs.artifact_id* and *user.jobfs.status*. No link
that a job made leads a reader out of that job.

# SEE ALSO

*jobfs*(1), *jobfsd*(8), and _docs/store.md_ and _docs/mount.md_ in the manual
