# docgen adds the fields of a job's specification to Submission and Limits.
openapi = custom_target(input: 'openapi.json', output: 'openapi.json', capture: true,
  command: [docgen, 'openapi', '@INPUT@'],
)
openapi_literal = custom_target(input: openapi, output: 'openapi.json.inc', kwargs: as_c_string)

rest = declare_dependency(
  link_with: static_library('rest',
    files(
      'artifacts.c', 'download.c', 'event_line.c', 'event_stream.c', 'events.c', 'exec.c', 'images.c',
      'jobs.c', 'lifecycle.c', 'limiter.c', 'metadata.c', 'policy_file.c', 'readahead.c',
      'rendered.c', 'routes.c', 'submission.c', 'upload.c', 'zip.c',
    ),
    openapi_literal,
    dependencies: [http, report],
  ),
  dependencies: [http, report],
)
