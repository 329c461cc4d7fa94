daemon_sources = files(
  'doctor.c', 'main.c', 'store_lock.c',
)
daemon_dependencies = [control, e2b, port, rest, web, dependency('libsystemd')]
