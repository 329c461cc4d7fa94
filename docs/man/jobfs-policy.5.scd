jobfs-policy(5)

# NAME

jobfs-policy - what a job may reach and use

# DESCRIPTION

A policy is a YAML file, given to *jobfs run --policy*. Only *version*, which is
1, is required. A field that is left out has the default policy's value, and a
list replaces the default's. A field that can't be enforced is refused, never
ignored. *jobfs policy check* says in words what a policy grants.

Below, *limits.memory* is the key *memory* within *limits*.

# FILES AND PROCESSES

*filesystem_policy.read_only*
	Host paths that the job may read. The default is _/usr_, which a list of
	your own needs too. With an image they are paths in it, and a job sees the
	whole image unless a file has this list. The list also makes a writable root
	read-only, but for the *read_write* paths.

*filesystem_policy.read_write*
	Private scratch directories. They are never the host's. With a writable root
	they are directories of that root, and are kept.

*filesystem_policy.include_workdir*
	Whether a working directory that the sandbox lacks becomes scratch.

*landlock.compatibility*
	*hard_requirement* refuses a job if the kernel lacks Landlock or a listed
	path is missing. *best_effort* runs it, with a warning.

*process.run_as_user*, *process.run_as_group*
	The ids that the job sees for itself. They give no rights on the host.

*artifacts.allow_extensions*
	If given, other files are kept, but aren't served as artifacts.

; docgen: policy limits

# NETWORK

A job reaches only what an entry of *network_policies* grants. Each entry has
*endpoints*, and optionally a *name* and *binaries*, the programs that it is for.
An endpoint has:

*host*, *port* or *ports*
	A name, whose first label may have a wildcard, or an address.

*protocol*
	*rest*, *websocket*, *mcp* or *json-rpc* to judge each request, or *tcp* to
	read nothing. Without one, no request is judged.

*enforcement*
	*enforce*, the default, blocks what the rules don't allow. *audit* records it
	and lets it pass.

*access*
	*read-only*, *read-write* or *full*.

*rules*, *deny_rules*
	In the place of *access*, a list of *allow* rules; and rules that win over
	either. A rule has a *method*, and a *path* and *query*, or a *tool*.

*path*
	The endpoint is only for these paths.

*tls*
	*skip* leaves TLS alone, so that there can be no rules.

*allowed_ips*
	Addresses or CIDRs in which the host must be.

*allow_encoded_slash*
	Lets a path have %2F.

*mcp*, *json_rpc*
	Options of those protocols, such as *max_body_bytes*.

# PATTERNS

In an allow rule or a program, \* stops at a separator: a slash in a path, and a
dot in a query's value or a tool. \*\* doesn't, and between slashes it may be
nothing. ? is one byte, [a-z] one of a set, and {a,b} either alternative. In a
deny rule, every wildcard matches the separator too.

# EXAMPLE

```
version: 1
limits: {timeout: 10m}
network_policies:
  issues:
    endpoints:
      - host: api.github.com
        port: 443
        protocol: rest
        rules:
          - allow: {method: GET, path: "/repos/octo/app/**"}
```

# SEE ALSO

*jobfs*(1), *jobfs-config*(5), and for defaults, patterns and limits
_docs/policies.md_ in the manual
