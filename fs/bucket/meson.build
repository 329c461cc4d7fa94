bucket_uses = [store, dependency('expat'), dependency('libcurl', version: '>= 7.88')]
bucket = declare_dependency(
  link_with: static_library('bucket',
    files(
      'address.c', 'binding.c', 'bucket.c', 'bucket_list.c', 'bucket_xml.c', 'cache.c', 'evict.c',
      'fetch.c', 'follow.c', 'import.c', 'import_content.c', 'import_tree.c', 'index.c',
      'objects.c', 'periodic_task.c', 'push.c', 'push_chunks.c', 'push_index.c', 'reachable.c',
      'remote.c', 'restore.c', 'rows.c', 'sweep.c',
    ),
    dependencies: bucket_uses,
  ),
  dependencies: bucket_uses,
)
