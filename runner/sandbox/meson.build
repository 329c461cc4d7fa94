libseccomp = dependency('libseccomp')

# What the daemon shares with the launcher: both ends of a protocol, and what the probes try.
confinement = static_library('confinement',
  files(
    'cgroup.c', 'cgroupfs.c', 'diagnose.c', 'estate.c', 'evidence.c', 'fetch.c', 'filter.c',
    'identity.c', 'landlock.c', 'mark.c', 'mountinfo.c', 'namespaces.c', 'overlay.c', 'spec.c',
    'syscalls.c',
  ),
  dependencies: [base, libseccomp],
)

sandbox = declare_dependency(
  link_with: static_library('sandbox',
    files(
      'attestation.c', 'channel.c', 'launcher.c', 'lifetime.c', 'pause.c', 'probe.c', 'sandbox.c',
      'terminal.c',
    ),
    link_with: confinement,
    dependencies: base,
  ),
  dependencies: [base, libseccomp],
)

launcher_sources = files(
  'builder.c', 'command.c', 'copy.c', 'etc.c', 'guard.c', 'hidden.c', 'idmap.c', 'init.c', 'layout.c',
  'main.c', 'mountpoint.c', 'plan.c', 'rootfs.c', 'sources.c', 'stage.c',
  'broker.c', 'copy_reader.c', 'isolate.c', 'lineage.c', 'pretence.c', 'unfold.c',
  'clerk/browse.c', 'clerk/change.c', 'clerk/clerk.c', 'clerk/reach.c', 'clerk/replace.c',
  'clerk/transfer.c', 'clerk/watch.c',
)
launcher_dependency = declare_dependency(link_with: confinement, dependencies: [base, libseccomp])
