subdir('layers')
image = declare_dependency(
  link_with: static_library('image',
    files(
      'export.c', 'import.c', 'layer_writer.c', 'template.c', 'template_root.c',
      'unpacker_protocol.c',
    ),
    layers_sources,
    dependencies: [policy, sandbox_common, tree],
  ),
  dependencies: [policy, sandbox_common, tree],
)
