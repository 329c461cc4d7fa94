openapi_literal = custom_target(
  input: [meson.project_source_root() / 'fs/store/as-string.sed', 'openapi.json'],
  output: 'openapi.json.inc',
  command: [find_program('sed'), '-f', '@INPUT0@', '@INPUT1@'],
  capture: true,
)

http_sources += files(
  'about.c', 'event_line.c', 'events.c', 'exec.c', 'fields.c', 'life.c', 'policy_file.c',
  'read.c', 'routes.c', 'stage.c', 'stream.c', 'submission.c',
) + [openapi_literal]
