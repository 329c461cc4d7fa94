# All that it takes to make a request of the daemon, and to save a file of its answer.
location_sources = files('location.c')
requester_sources = location_sources + files(
  'draft.c', 'interrupt.c', 'meter.c', 'output.c', 'reach.c', 'request.c', 'spawn.c',
)

client_sources = requester_sources + files(
  'attendance.c', 'bundle.c', 'command_backup.c', 'command_daemon.c', 'command_diff.c',
  'command_end.c', 'command_export.c', 'command_list.c', 'command_open.c', 'command_read.c',
  'command_key.c', 'command_mcp.c', 'command_policy.c', 'command_policy_set.c', 'command_serve.c',
  'command_report.c', 'command_run.c', 'command_upkeep.c', 'enclosures.c', 'fields.c', 'grants.c',
  'command_complete.c', 'command_fstab.c', 'commands.c',
  'job_options.c', 'main.c', 'options.c', 'page.c', 'patcher.c', 'pump.c', 'references.c',
  'signals.c', 'summary.c', 'table.c', 'terminal.c', 'unpack.c',
)
