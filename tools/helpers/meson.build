confined = declare_dependency(
  link_with: static_library('confined', 'confine.c', dependencies: [base, libseccomp]),
  dependencies: [base, libseccomp],
)

sniffer_sources = files('sniffer.c')
sniffer_dependencies = [confined, dependency('libmagic')]

patch_sources = files('patch.c')
patch_dependencies = [confined, dependency('libgit2')]

markdown_sources = files(
  'markdown.c', 'markdown_controls.c', 'markdown_links.c', 'markdown_tags.c', 'markdown_tree.c',
)
markdown_dependencies = [confined, dependency('libcmark-gfm')]
