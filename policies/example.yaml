# A policy to copy and change. It works as it is:
#
#     jobfs run --policy policies/example.yaml -- python3 -c 'print("hello")'
#
# Only `version` is required. What you leave out is the default policy's.
version: 1

# What isn't listed here can't be reached, except what every sandbox has: /artifacts, its inputs,
# $HOME, /tmp, /dev/shm, a private /proc, and the harmless devices and parts of /etc.
filesystem_policy:
  # Host paths, shown at the same place. This list replaces the default one, so keep /usr.
  read_only:
    - /usr
  # Empty private directories that vanish with the sandbox. Never the host's.
  read_write:
    - /var/tmp
    - /build
  # Makes the directory given to --workdir writable, unless it is an input.
  include_workdir: true

landlock:
  # hard_requirement refuses the job if the kernel lacks Landlock or a listed path is missing.
  # best_effort runs it, and says what was left out.
  compatibility: hard_requirement

# The numbers that the job sees for itself: `sandbox` (1000) or any other but root's.
process:
  run_as_user: sandbox
  run_as_group: sandbox

# With no entry the job has no network. `jobfs policy check` explains what one grants.
network_policies:
  # github:
  #   endpoints:
  #     - {host: api.github.com, port: 443, protocol: rest, access: read-only}
  #   binaries:
  #     - path: /usr/bin/curl

# A write that would pass one of these fails with EDQUOT. Flags of `jobfs run` override them.
artifacts:
  max_bytes: 1GiB
  max_file_bytes: 256MiB
  max_files: 10000
  # Other files would be kept, but not served as artifacts.
  # allow_extensions: [.csv, .png, .md]

limits:
  # Room in the private directories, which are kept in memory.
  scratch: 512MiB
  # Processes and threads.
  pids: 512
  # These two need a cgroup, and refuse the job where `jobfs doctor` finds none.
  # memory: 2GiB
  # cpus: 1.5
  # Then the job is killed, and keeps its files.
  timeout: 10m
