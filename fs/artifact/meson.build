artifact = declare_dependency(
  link_with: static_library('artifact', files('listing.c', 'record.c', 'type.c'), dependencies: tree),
  dependencies: tree,
)
