e2b = declare_dependency(
  link_with: static_library('e2b',
    files(
      'auth.c', 'connectrpc_reply.c', 'connectrpc_request.c', 'create.c', 'errors.c',
      'fields.c', 'info.c', 'lifecycle.c', 'not_found.c', 'process.c', 'process_calls.c',
      'process_events.c', 'process_start.c', 'register.c', 'routes.c', 'sandboxes.c', 'user.c',
      'files/download.c', 'files/entry.c', 'files/operations.c', 'files/upload.c', 'files/watch.c',
      'files/watchers.c',
    ),
    dependencies: http,
  ),
  dependencies: http,
)
