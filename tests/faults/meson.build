# Preloaded into the real jobfsd by harness/faults.py.
shared_module('faults', 'disk.c', 'plan.c', 'vfs.c',
  dependencies: [dependency('sqlite3'), threads],
  include_directories: root,
  gnu_symbol_visibility: 'hidden',
)
