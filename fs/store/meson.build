sql_literals = []
foreach script : ['schema.sql', 'migrate-1.sql']
  sql_literals += custom_target(
    input: ['as-string.sed', script],
    output: script + '.inc',
    command: [find_program('sed'), '-f', '@INPUT0@', '@INPUT1@'],
    capture: true,
  )
endforeach

xxhash = dependency('libxxhash')
# On x86 the plain name stands for SSE2, and this one for the widest vectors that the CPU has.
if cc.has_function('XXH3_128bits_dispatch', dependencies: xxhash)
  xxhash = declare_dependency(dependencies: xxhash, compile_args: '-DXXH3_128bits=XXH3_128bits_dispatch')
endif
store_needs = [base, crypto, xxhash, dependency('libzstd'), dependency('sqlite3')]
remote_needs = [dependency('expat'), dependency('libcurl', version: '>= 7.88')]
subdir('remote')
store = declare_dependency(
  link_with: static_library('store',
    files(
      'audit.c', 'backup.c', 'batch.c', 'blob.c', 'chunk.c', 'chunker.c', 'collector.c',
      'committer.c', 'compact.c', 'content.c', 'db.c', 'dirty.c', 'event_rows.c', 'excerpt.c',
      'history_rows.c', 'instance.c', 'job_rows.c', 'layout.c', 'pack.c', 'packer.c', 'pins.c', 'prune.c',
      'reading.c', 'reap.c', 'record_rows.c', 'room.c', 'schema.c', 'seal.c', 'space_rows.c', 'staging.c',
      'store.c', 'tally.c', 'tenant_rows.c', 'tree_rows.c', 'waiter.c', 'workbench.c',
    ),
    remote_sources,
    sql_literals,
    dependencies: store_needs + remote_needs,
  ),
  dependencies: store_needs + remote_needs,
)
