client_sources = files(
  'command_daemon.c', 'command_list.c', 'command_read.c', 'command_run.c', 'fields.c', 'grants.c',
  'main.c', 'options.c', 'output.c', 'pump.c', 'reach.c', 'request.c', 'signals.c', 'spawn.c',
  'summary.c', 'table.c',
)
