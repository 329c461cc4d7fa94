e2b_sources = files(
  'absence.c', 'admission.c', 'control.c', 'create.c', 'e2b.c', 'enrol.c', 'failures.c', 'guest.c',
  'info.c', 'message.c', 'process.c', 'process_calls.c', 'process_fields.c', 'process_pump.c',
  'process_start.c', 'routes.c', 'rpc_reply.c', 'rpc_request.c', 'sandboxes.c',
)
subdir('files')
