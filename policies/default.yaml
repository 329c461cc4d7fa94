# The policy of a job that names none. It is built into jobfsd; docs/policies.md has every field.
version: 1

filesystem_policy:
  include_workdir: true
  read_only: [/usr]
  read_write: []

landlock:
  compatibility: hard_requirement

process:
  run_as_user: sandbox
  run_as_group: sandbox

artifacts:
  max_bytes: 10GiB
  max_files: 200000

limits:
  scratch: 2GiB
