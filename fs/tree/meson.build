tree = declare_dependency(
  link_with: static_library('tree',
    files(
      'catalog.c', 'directory.c', 'ending.c', 'file.c', 'handle.c', 'links.c', 'names.c', 'node.c',
      'quota.c', 'rename.c', 'settler.c', 'snapshot.c', 'tree.c',
    ),
    dependencies: store,
  ),
  dependencies: store,
)
