init_sources = files(
  'ancestry.c', 'ca_stores.c', 'command_spawn.c', 'connect_notify.c', 'init.c', 'switch_user.c',
)
