http_uses = [service, encoding, dependency('libmicrohttpd'), dependency('zlib')]
http = declare_dependency(
  link_with: static_library('http',
    files(
      'access.c', 'body.c', 'call.c', 'connections.c', 'download_headers.c', 'form.c', 'gunzip.c',
      'http.c', 'json_fields.c', 'listener.c', 'mhd_callbacks.c', 'passthrough.c', 'reply.c',
      'router.c', 'session.c', 'tickets.c',
    ),
    dependencies: http_uses,
  ),
  dependencies: http_uses,
)
