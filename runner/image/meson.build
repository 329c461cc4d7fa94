subdir('layers')
image = declare_dependency(
  link_with: static_library('image',
    files(
      'template.c', 'template_root.c',
    ),
    layers_sources,
    dependencies: [policy, sandbox_common, tree],
  ),
  dependencies: [policy, sandbox_common, tree],
)
