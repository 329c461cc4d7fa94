job = declare_dependency(
  link_with: static_library('job',
    files(
      'admit.c', 'attend.c', 'barrier.c', 'build.c', 'changes.c', 'command.c', 'console.c',
      'finalize.c', 'follower.c', 'jobs.c', 'launch.c', 'mounting.c', 'notes.c', 'plan.c',
      'query.c', 'record.c', 'recover.c', 'relay.c', 'replica.c', 'retention.c', 'state.c', 'supervise.c',
      'conceal.c', 'denials.c', 'egress.c', 'keys.c', 'network.c', 'roster.c', 'secret.c',
      'spare.c', 'tenure.c', 'trust.c',
      'template.c', 'transcript.c', 'upkeep.c', 'verify.c', 'wrapup.c',
      'artifacts.c', 'download.c', 'errand.c', 'port.c', 'reach.c', 'spot.c', 'upload.c',
    ),
    dependencies: [artifact, mount, policy, sandbox],
  ),
  dependencies: [artifact, mount, policy, sandbox],
)
