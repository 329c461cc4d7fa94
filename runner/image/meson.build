image = declare_dependency(
  link_with: static_library('image',
    files(
      'template.c',
    ),
    dependencies: [policy, sandbox_common],
  ),
  dependencies: [policy, sandbox_common],
)
