artifact = declare_dependency(
  link_with: static_library('artifact',
    files(
      'build_record.c', 'classify.c', 'event_log.c', 'events.c', 'host_path.c', 'listing.c',
      'manifest.c', 'manifest_watch.c', 'provenance.c', 'publisher.c', 'record.c', 'record_cache.c',
      'sniffer.c',
    ),
    dependencies: tree,
  ),
  dependencies: tree,
)
