tree = declare_dependency(
  link_with: static_library('tree',
    files(
      'catalog.c', 'directory.c', 'ending.c', 'file.c', 'handle.c', 'inventory.c', 'links.c',
      'names.c', 'node.c', 'quota.c', 'ranges.c', 'rename.c', 'settler.c', 'snapshot.c', 'spaces.c',
      'tree.c', 'xattr.c',
    ),
    dependencies: store,
  ),
  dependencies: store,
)
