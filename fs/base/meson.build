base_uses = [declare_dependency(include_directories: root), jansson, threads]
# With assertions on, the suite learns of a failed one through this file.
has_assertion_log = get_option('tests') and get_option('b_ndebug') == 'false'
base = declare_dependency(
  link_with: static_library('base',
    files(
      'buffer.c', 'child.c', 'clock.c', 'error.c', 'frame.c', 'io.c', 'json.c', 'json_repair.c',
      'lock.c', 'log.c', 'map.c', 'parallel.c', 'path.c', 'text.c', 'units.c', 'wire.c', 'worker.c',
    ),
    has_assertion_log ? files('../../tests/faults/assertion_log.c') : [],
    dependencies: base_uses,
  ),
  dependencies: base_uses,
)

# A library of its own, so that the client needn't load libcrypto.
encoding = declare_dependency(
  link_with: static_library('encoding', 'encoding.c', dependencies: [base, crypto]),
  dependencies: [base, crypto],
)
