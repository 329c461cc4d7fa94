subdir('e2b')
subdir('http')
subdir('port')
subdir('web')

daemon_sources = e2b_sources + http_sources + port_sources + location_sources + files(
  'archiver.c', 'connection.c', 'decode.c', 'doctor.c', 'feed.c', 'glob.c', 'main.c', 'owner.c',
  'request_diff.c', 'request_export.c', 'request_keys.c', 'request_policy.c', 'request_read.c',
  'request_run.c', 'request_sandbox.c', 'request_serve.c', 'request_spot.c', 'request_trial.c',
  'request_upkeep.c', 'requests.c', 'selection.c', 'server.c',
  'settings.c', 'settings_templates.c',
)
daemon_dependencies = [
  job, coding, http_message, report, dependency('libarchive'), dependency('libmicrohttpd'),
  dependency('libsystemd'), dependency('zlib'),
]
