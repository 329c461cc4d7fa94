base = declare_dependency(
  link_with: static_library('base',
    files(
      'buffer.c', 'child.c', 'clock.c', 'error.c', 'io.c', 'json.c', 'json_repair.c', 'lock.c',
      'log.c', 'map.c', 'parallel.c', 'parcel.c', 'path.c', 'places.c', 'text.c', 'units.c', 'wire.c',
    ),
    include_directories: root,
    dependencies: [jansson, threads],
  ),
  include_directories: root,
  dependencies: [jansson, threads],
)

# Apart from the rest, so that the client needn't load libcrypto.
coding = declare_dependency(
  link_with: static_library('coding', 'coding.c', dependencies: [base, crypto]),
  dependencies: [base, crypto],
)
