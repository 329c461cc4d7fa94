report = declare_dependency(
  link_with: static_library('report',
    files(
      'lookup.c', 'renderer.c',
    ),
    dependencies: base,
  ),
  dependencies: base,
)
