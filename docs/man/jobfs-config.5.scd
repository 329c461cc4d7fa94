jobfs-config(5)

# NAME

jobfs-config - the settings of a jobfs store

# SYNOPSIS

_STORE/config.yaml_

# DESCRIPTION

A YAML file that *jobfsd*(8) reads when it starts. The file and each key are
optional. An unknown key or a bad value keeps the daemon from starting, with an
error that gives its line. Below, *mount.path* is the key *path* within *mount*.

# WHO SEES WHAT

*mount.path*
	The mount point. By default a directory under the runtime directory.

*mount.jobs_path*
	A second path for the mount's _jobs/_, such as _/jobs_.

*mount.group*
	A group whose members may read every job by path.

*control.group*
	A group whose members may run jobs, and read and remove every job.

*listen*, *tls.cert*, *tls.key*
	The _HOST_:_PORT_ at which to serve HTTP, and the PEM files for HTTPS.

*port_domain*
	The domain of the URLs that *jobfs port* gives.

# WHAT JOBS GET

*default_policy*
	The *jobfs-policy*(5) of a job that names none, and the source of what other
	policies leave out.

*policy_dir*
	Where the policies lie that a request over HTTP may name.

*require_hard_landlock*
	*true* refuses policies that accept a weaker sandbox.

*allow_sudo*
	*false* keeps *sudo* and set-id programs from gaining anything in any job.

*templates*
	By name, each with an *image* or a *rootfs*, *writable_root*, *user*,
	*artifacts_dir*, a *policy*, *limits*, *inputs*, *env*, *secrets*, and the
	*tenants* that may use it.

*platform_egress*
	Network entries that are added to every job's policy.

*network.mode*, *network.allow*
	The most that a policy may grant: any host (*open*), those of an
	*allowlist*, or none (*blocked*).

*network.hosts*
	Names with the _ADDRESS_:_PORT_ to use for each. Only these can lead to the
	host's loopback.

*network.ca_file*
	Certificates to trust beside the system's.

*artifacts.ignore*
	Names of directories whose files are kept, but aren't artifacts.

# LIMITS

; docgen: ceilings
	Ceilings on a job's quotas and limits, whatever it asks for. They also hold
	if it asks for no limit.

*limits.log_bytes*, *limits.history_bytes*
	How much is kept of each of a job's logs, and of its older checkpoints.

*limits.space_bytes*, *limits.store_bytes*
	The size of each space, and the disk space of the whole store.

*limits.jobs*, *limits.jobs_per_tenant*
	How many jobs may run at once.

*retention*
	How long a finished job is kept, such as 90min, 12h, 30d or 26w. By default for
	ever. A bare number and the unit m, which could mean months, are refused.

# A BUCKET

*remote.endpoint*, *remote.bucket*, *remote.prefix*, *remote.region*
	An S3 bucket that finished jobs are pushed to, and whose jobs are shown. The
	credentials are the daemon's: see *jobfsd*(8).

*remote.cache_bytes*
	How much this host keeps of what the bucket has.

*remote.grace*
	How long the bucket keeps a removed job's content for those who read it. It
	takes the units of *retention*.

# EXAMPLE

```
mount: {path: /srv/jobfs, group: www-data, jobs_path: /jobs}
limits: {store_bytes: 500GiB, memory: 4GiB, timeout: 2h}
network: {mode: allowlist, allow: [api.github.com]}
retention: 30d
```

# SEE ALSO

*jobfs*(1), *jobfsd*(8), and for defaults and details _docs/settings.md_ in the
manual
