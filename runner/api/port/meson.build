port = declare_dependency(
  link_with: static_library('port',
    files(
      'error_page.c', 'forward.c', 'headers.c', 'tunnel.c',
    ),
    dependencies: [http, http_message],
  ),
  dependencies: [http, http_message],
)
