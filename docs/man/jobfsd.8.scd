jobfsd(8)

# NAME

jobfsd - the daemon of a jobfs store

# SYNOPSIS

*jobfsd* [*--store* _DIR_] [*--service*|*--clear*]

# DESCRIPTION

*jobfsd* owns one store and its FUSE mount, and runs its jobs. It stays in the
foreground and logs to stderr. Unless the store has a service, nobody need run
it: any *jobfs*(1) command starts it, and it then logs to _daemon.log_ in the
store.

It reads *jobfs-config*(5) when it starts, and tells systemd when the store is
mounted. On SIGTERM, SIGINT, SIGHUP or *jobfs stop* it ends the running jobs,
which keep their files, commits and unmounts. While that commit fails it goes on
serving, until the commit works or *jobfs stop --force* is run. It exits with 0,
1 on failure and 2 on bad usage.

# OPTIONS

*--store* _DIR_
	The store, which is made if it is missing. The default is *$JOBFS_STORE*,
	else the user's own.

*--service*
	Marks the store as one whose daemon a service manager starts. No *jobfs*
	command starts one there again, until the file _service_ in the store is
	removed.

*--clear*
	Only unmounts what a dead daemon of the store has left.

*--help*
	Prints the usage.

# THE SYSTEM'S SERVICE

```
systemctl enable --now jobfs
adduser www-data jobfs
```

This serves _/var/lib/jobfs_, with each job's files at _/jobs/ID/artifacts_. The
*jobfs* commands of every user then go there. Members of the group *jobfs* may
run jobs, and read and remove all of them. The unit writes
_/var/lib/jobfs/config.yaml_ if there is none, and takes variables from
_/etc/jobfs/environment_.

# A USER'S SERVICE

```
systemctl --user enable --now jobfs
```

This serves the user's own store, in a cgroup that lets it limit its jobs' memory
and CPU. It takes variables from _~/.config/jobfs/environment_.

# FSTAB

A line of the type *fuse.jobfs* starts a store's daemon, and unmounting stops it:

```
/srv/store  /srv/jobfs  fuse.jobfs  defaults,nofail  0  0
```

The mount is always *nodev* and *nosuid*. Options that would change it, such as
*ro*, *noexec*, *allow_other* and *remount*, are refused: its readers are the
setting *mount.group*. A store has one mount, so mounting it again moves that.

# ENVIRONMENT

*AWS_ACCESS_KEY_ID*, *AWS_SECRET_ACCESS_KEY*, *AWS_SESSION_TOKEN*, *AWS_REGION*, *AWS_CA_BUNDLE*
	For the bucket of the setting *remote*.

*http_proxy*, *https_proxy*, *no_proxy*
	A proxy through which jobs' connections go, and those to a bucket.

The secrets that templates name are taken from the environment too.

# SEE ALSO

*jobfs*(1), *jobfs-config*(5), *jobfs-store*(5), and _docs/operating.md_ in the
manual
