fuse = declare_dependency(dependencies: dependency('fuse3'), compile_args: '-DFUSE_USE_VERSION=312')
mount = declare_dependency(
  link_with: static_library('mount',
    files(
      'afar.c', 'alias.c', 'backlog.c', 'badges.c', 'documents.c', 'events.c', 'files.c', 'frame.c',
      'loop.c', 'mount.c', 'mountpoint.c', 'names.c', 'page_cache.c', 'ranges.c', 'reply.c', 'view.c',
      'vigil.c', 'workqueue.c', 'xattrs.c',
    ),
    dependencies: [artifact, fuse],
  ),
  dependencies: [artifact, fuse],
)
