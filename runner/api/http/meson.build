http_sources = files(
  'access.c', 'body.c', 'call.c', 'endpoint.c', 'form.c', 'gunzip.c', 'http.c', 'intake.c',
  'listener.c', 'peers.c', 'relay.c', 'reply.c', 'router.c', 'session.c', 'tickets.c',
)
subdir('files')
subdir('jobs')
