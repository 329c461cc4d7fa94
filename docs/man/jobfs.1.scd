jobfs(1)

# NAME

jobfs - run commands in a sandbox, and keep the files that they write

# SYNOPSIS

*jobfs* [*--store* _DIR_] _COMMAND_ [_OPTIONS_]

*jobfs run* [_OPTIONS_] *--* _CMD_...

# DESCRIPTION

A job is a sandbox and what it writes to _/artifacts_. Those files go straight
into a store, outlive the job however it ends, and are read by path under the
store's mount, at _jobs/ID/artifacts_. By default a job sees _/usr_ and its
inputs, read-only, and has no network.

_JOB_ is a job's id or *latest*, and _JOB_@_N_ its files after its command _N_.
A _SIZE_ is written as 512K, 1GiB or 50MB, and a _DURATION_ as 90, 5m or 30d.

Every command takes *--help*, and *--store* _DIR_ in the place of the store that
it would choose (see *FILES*). Those that report take *--json*. *jobfs --version*
prints the version.

# RUNNING JOBS

*run* [_JOB OPTIONS_] [*--detach*] [*--keep*] [*--quiet*] *--* _CMD_...
	Runs a command in a new sandbox, and ends with a summary on stderr unless
	it is to be quiet. *--detach* prints the job's id and returns. *--keep*
	leaves the job running for *exec*.

*create* [_JOB OPTIONS_]
	Starts a job for many commands, and prints its id.

*exec* _JOB_ [_OPTIONS_] *--* _CMD_...
	Runs a command in that job's sandbox, and leaves a checkpoint. It takes
	*--env*, *--workdir*, *--user*, *--timeout*, *--tty*, *--detach* and
	*--quiet*, which are about this command alone.

*finish* _JOB_, *cancel* _JOB_
	End a job, as a success or as interrupted. It keeps its files.

*wait* _JOB_
	Waits until a job has finished, and exits as it did.

# JOB OPTIONS

Those that add something may be repeated. Host paths are opened with the
caller's rights.

; docgen: job options

# READING

*ls* [_JOB_] [*--label* _NAME_=_VALUE_] [*--status* _STATUS_] [*--tenant* _NAME_]
	Lists the jobs, or one job's files.

*show* _JOB_
	Shows a job's record.

*cat* _JOB_ _PATH_
	Prints a file, by its path under _/artifacts_ or its artifact id.

*logs* _JOB_ [*--follow*] [*--stdout*|*--stderr*]
	Prints what the job printed.

*events* _JOB_ [*--follow*] [*--after* _N_]
	Prints its events, one JSON object a line.

*open* [_JOB_]
	Shows its files in the desktop's file manager.

*diff* _JOB_[@_N_] [_JOB_[@_N_]] [*--patch*] [*--relative* _DIR_] [*--all*] [*--root*]
	Shows what a command changed, or how two checkpoints differ. *--all*
	includes ignored directories such as _.git_. *--root* lists the changes to
	the root, and not those to the artifacts.

*export* _JOB_ _DEST_ [*--include* _GLOB_]
	Copies a job's files to a directory, a .tar, a .tar.zst or a .zip.

*report* _JOB_ _PATH_ *--out* _DIR_
	Renders a job's Markdown, with its figures, as a page.

# IMAGES

Each *image* command but *share* takes *--tenant* _NAME_. *import*, *pull* and
*commit* end with a summary on stderr, unless given *--quiet*.

*image import* _SOURCE_ _NAME_ [*--ref* _NAME_]
	Imports an OCI layout, an OCI or Docker archive, a flat tar or a directory;
	*-* is stdin. *--ref* chooses among several images in _SOURCE_.

*image pull* _REF_ [_NAME_]
	Fetches an image with *skopeo*(1), under your rights and logins, into
	*$TMPDIR* or _/var/tmp_, and imports it.

*image ls*, *image show* _IMAGE_
	List the images, and show one's size and configuration.

*image rm* _IMAGE_...
	Removes images. The jobs that use one keep it.

*image share* _IMAGE_ [*--off*]
	Lets every tenant start from an image of the tenant *default*, or ends that.

*image export* _IMAGE_ _FILE_
	Writes an OCI archive to a new file; *-* is stdout.

*commit* _JOB_[@_N_] _NAME_
	Saves a job's root as an image, with its artifacts if it has an
	*--artifacts-dir*.

# POLICIES

*policy check* _FILE_
	Says what a policy grants, and fails unless all of it can be enforced.

*policy suggest* _JOB_
	Prints the entries that would allow what the job was denied.

*policy set* _JOB_ _FILE_
	Replaces a running job's network rules.

# SERVING

*serve* [_HOST_:_PORT_] [*--tls-cert* _FILE_ *--tls-key* _FILE_] [*--tenant* _NAME_] [*--off*]
	Turns the HTTP API, E2B's API and the web page on or off. It prints their
	URL, and on stderr a link that signs a browser in.

*key create* *--tenant* _NAME_ [*--expires* _DURATION_] [*--note* _TEXT_]
	Prints a new key for those APIs, once.

*key ls*, *key revoke* _KEY_ID_
	List keys, and end one.

*port* _JOB_ _N_
	Prints a URL for a server on that port of a job.

*mcp* [_JOB OPTIONS_] [*--workspace* _DIR_] [*--conversation* _ID_] [*--prefix* _P_] [*--allow-template* _NAME_]
	Gives a model sandboxes, as an MCP server on stdin and stdout.

# UPKEEP

*mount* [_DIR_]
	Prints the mount point, or moves it to _DIR_.

*status*, *du*
	Show the daemon's state, and what the jobs and the store take up.

*rm* _JOB_..., *gc*
	Remove finished jobs, and give the disk back what no file uses.

*verify* [*--remote*]
	Checks every file against its hashes, and fails on damage. *--remote* also
	fetches what only the bucket has.

*sync* [*--timeout* _DURATION_]
	Waits until finished jobs are in the store's bucket, and the bucket's jobs
	are listed here.

*backup* _DIR_
	Copies the store, also while jobs run.

*confirm* *restore*
	A copy of a store, such as a restored backup, keeps the jobs that it came
	with. This lets retention and the bucket remove them.

*confirm* *bucket*
	A store uses no other bucket or prefix than the one that it has used
	before. This accepts the one that its settings name.

*stop* [*--force*]
	Ends the running jobs, and returns once all is committed and unmounted. If
	changes can't be committed it fails, unless *--force* gives them up.

*doctor*
	Checks that this machine can run jobs, and names the fix for each fault.

# EXIT STATUS

*run*, *exec* and *wait* exit as the command did, and otherwise with 124 on a
timeout, 125 if jobfs refused or failed, 126 or 127 if the command can't be run
or found, and 128+N for signal N. The other commands exit with 0, 1 on failure
and 2 on bad usage.

# FILES

The store is *--store*, else *$JOBFS_STORE*, else the first of these that has a
service (see *jobfsd*(8)), else the user's own. A store with no service gets its
daemon from the first command that needs one.

_$XDG_DATA_HOME/jobfs_
	A user's own store, by default _~/.local/share/jobfs_.

_/var/lib/jobfs_
	Root's own store, and the system service's.

_share/doc/jobfs_
	Below _/usr_ or _/usr/local_: the whole manual, from _README.md_ on.

# EXAMPLES

Sort a file in a sandbox, and read the result by its path:

```
jobfs run --id sorted --input data.csv -- sh -c 'sort /inputs/data.csv > out.csv'
cat "$(jobfs mount)/jobs/sorted/artifacts/out.csv"
```

# SEE ALSO

*jobfs-policy*(5), *jobfs-config*(5), *jobfs-manifest*(5), *jobfs-store*(5),
*jobfsd*(8)
