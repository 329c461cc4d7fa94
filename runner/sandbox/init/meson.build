init_sources = files(
  'ancestry.c', 'command_spawn.c', 'connect_notify.c', 'init.c', 'switch_user.c',
)
