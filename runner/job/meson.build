subdir('network')

job_uses = [bucket, mount, image, sandbox, dependency('libarchive')]
job = declare_dependency(
  link_with: static_library('job',
    job_network_sources + files(
      'context.c', 'grant_hash.c', 'job.c', 'registry.c', 'plan.c', 'plan_root.c', 'redact.c',
      'command/checkpoint.c', 'command/command.c', 'command/command_loop.c', 'command/console.c',
      'command/failure_hints.c', 'command/job_log.c', 'command/output_relay.c', 'command/start.c',
      'command/subscriber.c',
      'files/changes.c', 'files/download.c', 'files/export_archive.c', 'files/export_glob.c',
      'files/export_selection.c', 'files/fileops_call.c', 'files/revision_root.c',
      'files/sandbox_path.c', 'files/upload.c',
      'lifecycle/build.c', 'lifecycle/build_root.c', 'lifecycle/finalize.c', 'lifecycle/follower.c',
      'lifecycle/lifetime.c', 'lifecycle/sandbox_lock.c', 'lifecycle/state.c', 'lifecycle/supervise.c',
      'records/artifacts.c', 'records/limit_hints.c', 'records/list.c', 'records/live_record.c',
      'records/query.c',
      'records/record.c',
    ),
    dependencies: job_uses,
  ),
  dependencies: job_uses,
)
