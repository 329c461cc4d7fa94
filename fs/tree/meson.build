tree = declare_dependency(
  link_with: static_library('tree',
    files(
      'attribution.c', 'catalog.c', 'directory.c', 'ending.c', 'file.c', 'fork.c', 'handle.c',
      'history.c', 'inventory.c', 'links.c', 'names.c', 'news.c', 'node.c', 'quota.c', 'ranges.c', 'rename.c',
      'settler.c', 'snapshot.c', 'spaces.c', 'tree.c', 'writers.c', 'xattr.c',
    ),
    dependencies: store,
  ),
  dependencies: store,
)
