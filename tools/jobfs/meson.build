# All that it takes to make a request of the daemon, and to save a file of its answer.
requester_sources = location_sources + files(
  'client/atomic_file.c', 'client/connect.c', 'client/interrupt.c', 'client/output.c',
  'client/progress_line.c', 'client/request.c', 'client/spawn.c',
)

client_sources = requester_sources + files(
  'attach.c', 'command_table.c', 'display.c', 'grants.c', 'job_options.c', 'main.c', 'options.c',
  'pump.c', 'signals.c', 'summary.c', 'table.c', 'terminal.c',
  'commands/backup.c', 'commands/complete.c', 'commands/daemon.c', 'commands/diff.c',
  'commands/diff_patch.c', 'commands/export.c', 'commands/export_directory.c', 'commands/finish.c',
  'commands/fstab.c', 'commands/image.c', 'commands/image_pull.c', 'commands/image_transfer.c',
  'commands/key.c', 'commands/list.c', 'commands/maintenance.c',
  'commands/mcp.c', 'commands/open.c', 'commands/policy.c', 'commands/read.c', 'commands/report.c',
  'commands/run.c', 'commands/serve.c',
  'report/attachments.c', 'report/output_dir.c', 'report/page.c',
)
