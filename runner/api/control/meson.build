# The client links this too.
location_sources = files('location.c')

control = declare_dependency(
  link_with: static_library('control',
    files(
      'connection.c', 'decode.c', 'location.c', 'reply_stream.c', 'request_diff.c',
      'request_export.c', 'request_files.c', 'request_images.c', 'request_keys.c',
      'request_maintenance.c', 'request_policy.c', 'request_policy_check.c', 'request_read.c',
      'request_run.c', 'request_sandbox.c', 'request_serve.c', 'requests.c', 'server.c',
    ),
    dependencies: http,
  ),
  dependencies: http,
)
