report = declare_dependency(
  link_with: static_library('report', 'lookup.c', 'rendering.c', dependencies: base),
  dependencies: base,
)
