init_sources = files(
  'ancestry.c', 'ca_stores.c', 'command_listeners.c', 'command_spawn.c', 'connect_notify.c',
  'init.c', 'resource_view.c', 'seccomp_notify.c', 'switch_user.c',
)
