e2b_sources += files(
  'browse.c', 'download.c', 'entry.c', 'routes.c', 'upload.c', 'watch.c', 'watchers.c',
)
