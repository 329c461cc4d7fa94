tree = declare_dependency(
  link_with: static_library('tree',
    files(
      'attribution.c', 'catalog.c', 'change_queue.c', 'directory.c', 'dirty_rows.c', 'file.c',
      'flusher.c', 'fork.c', 'freeze.c', 'handle.c', 'history.c', 'links.c', 'names.c', 'node.c',
      'quota.c', 'ranges.c', 'rename.c', 'spaces.c', 'tree.c', 'tree_snapshot.c', 'writers.c',
      'xattr.c',
    ),
    dependencies: store,
  ),
  dependencies: store,
)
