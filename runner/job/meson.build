job = declare_dependency(
  link_with: static_library('job',
    files(
      'admit.c', 'artifacts.c', 'attend.c', 'barrier.c', 'build.c', 'changes.c', 'command.c',
      'conceal.c', 'console.c', 'denials.c', 'download.c', 'egress.c', 'errand.c', 'finalize.c',
      'follower.c', 'jobs.c', 'keys.c', 'launch.c', 'mounting.c', 'network.c', 'notes.c', 'plan.c',
      'port.c', 'query.c', 'reach.c', 'record.c', 'recover.c', 'relay.c', 'replica.c',
      'retention.c', 'roster.c', 'secret.c', 'spot.c', 'state.c', 'supervise.c',
      'template.c', 'tenure.c', 'transcript.c', 'trust.c', 'upkeep.c', 'upload.c', 'verify.c',
      'wrapup.c',
    ),
    dependencies: [artifact, mount, policy, sandbox],
  ),
  dependencies: [artifact, mount, policy, sandbox],
)
