artifact = declare_dependency(
  link_with: static_library('artifact',
    files(
      'annotations.c', 'announce.c', 'appraise.c', 'host_path.c', 'journal.c', 'ledger.c',
      'listing.c', 'manifest.c', 'provenance.c', 'publisher.c', 'record.c', 'sniffer.c', 'verdict.c',
    ),
    dependencies: tree,
  ),
  dependencies: tree,
)
