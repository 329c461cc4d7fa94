daemon_sources = files(
  'connection.c', 'doctor.c', 'main.c', 'owner.c', 'request_run.c', 'requests.c', 'server.c',
  'settings.c',
)
