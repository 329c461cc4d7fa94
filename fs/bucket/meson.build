remote_sources = files(
  'address.c', 'binding.c',
  'bucket.c', 'bucket_list.c', 'bucket_xml.c', 'cache.c', 'describe.c', 'duty.c', 'evict.c',
  'fetch.c', 'follow.c', 'import.c', 'import_content.c', 'import_tree.c', 'index.c', 'objects.c',
  'push.c', 'reach.c', 'remote.c', 'restore.c', 'rows.c', 'sweep.c', 'upload.c',
)
