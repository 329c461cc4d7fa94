fuse = declare_dependency(dependencies: dependency('fuse3'), compile_args: '-DFUSE_USE_VERSION=312')
mount = declare_dependency(
  link_with: static_library('mount',
    files(
      'alias.c', 'events_file.c', 'exports.c', 'files.c', 'layers.c', 'loop.c', 'mount.c',
      'mountpoint.c', 'names.c', 'open_file.c', 'owners.c', 'page_cache.c', 'poller.c', 'ranges.c',
      'remote_read.c', 'reply.c', 'rewrite.c', 'throttle.c', 'view.c', 'virtual_dirs.c',
      'virtual_files.c', 'virtual_xattrs.c', 'workqueue.c', 'xattrs.c',
    ),
    dependencies: [artifact, fuse],
  ),
  dependencies: [artifact, fuse],
)
