schema_literal = custom_target(input: 'schema.sql', output: 'schema.sql.inc', kwargs: as_c_string)
migration_literal = custom_target(input: 'migrate-1.sql', output: 'migrate-1.sql.inc', kwargs: as_c_string)

xxhash = dependency('libxxhash')
# On x86 the plain name stands for SSE2, and this one for the widest vectors that the CPU has.
if cc.has_function('XXH3_128bits_dispatch', dependencies: xxhash)
  xxhash = declare_dependency(dependencies: xxhash, compile_args: '-DXXH3_128bits=XXH3_128bits_dispatch')
endif
store_uses = [base, crypto, xxhash, dependency('libzstd'), dependency('sqlite3')]

store = declare_dependency(
  link_with: static_library('store',
    files(
      'audit.c', 'backup.c', 'batch.c', 'capacity.c', 'committer.c', 'completion.c', 'db.c',
      'instance.c', 'reader_pool.c', 'schema.c', 'store.c',
      'content/blob.c', 'content/chunk.c', 'content/chunker.c', 'content/content.c',
      'content/dirty.c', 'content/extent_map.c', 'content/fetch_set.c', 'content/pack.c',
      'content/packer.c', 'content/pins.c', 'content/ranges.c', 'content/read.c', 'content/seal.c',
      'content/staging.c',
      'gc/collector.c', 'gc/compact.c', 'gc/prune.c', 'gc/reap.c', 'gc/ref_deltas.c',
      'tables/event_rows.c', 'tables/history_rows.c', 'tables/image_rows.c', 'tables/job_rows.c',
      'tables/record_rows.c', 'tables/space_rows.c', 'tables/tenant_rows.c', 'tables/tree_rows.c',
    ),
    schema_literal, migration_literal,
    dependencies: store_uses,
  ),
  dependencies: store_uses,
)
