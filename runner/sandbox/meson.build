libseccomp = dependency('libseccomp')

sandbox_common = declare_dependency(
  link_with: static_library('sandbox_common',
    files(
      'common/accounts.c', 'common/cgroup.c', 'common/cgroup_root.c', 'common/cgroupfs.c',
      'common/command_tag.c', 'common/diagnose.c', 'common/failure_causes.c',
      'common/identity.c', 'common/landlock.c',
      'common/mountinfo.c', 'common/namespaces.c', 'common/overlay.c', 'common/privileges.c',
      'common/protocol.c', 'common/rights.c', 'common/seccomp_filter.c',
      'common/seccomp_syscalls.c', 'common/self_check.c', 'common/spec.c',
    ),
    dependencies: [job_spec, libseccomp],
  ),
  dependencies: [job_spec, libseccomp],
)

sandbox = declare_dependency(
  link_with: static_library('sandbox',
    files(
      'host/attestation.c', 'host/channel.c', 'host/commands.c', 'host/launcher_client.c',
      'host/lifecycle.c', 'host/overlays.c', 'host/pause.c', 'host/probe.c', 'host/terminal.c',
    ),
    dependencies: sandbox_common,
  ),
  dependencies: sandbox_common,
)

subdir('init')
subdir('setup')

launcher_sources = init_sources + setup_sources + files(
  'fileops/fileops.c', 'fileops/modify.c', 'fileops/path.c', 'fileops/read.c',
  'fileops/recursive.c', 'fileops/replace.c', 'fileops/watch.c',
  'launcher/fuse_abort.c', 'launcher/main.c',
)
