confined = declare_dependency(
  link_with: static_library('confined',
    files(
      'confine.c',
    ),
    dependencies: sandbox_common,
  ),
  dependencies: sandbox_common,
)

sniffer_sources = files('sniffer.c')
sniffer_dependencies = [confined, dependency('libmagic')]

patch_sources = files('patch.c')
patch_dependencies = [confined, dependency('libgit2')]

markdown_sources = files(
  'markdown/control_chars.c', 'markdown/links.c', 'markdown/main.c', 'markdown/tags.c',
  'markdown/tree.c',
)
markdown_dependencies = [confined, dependency('libcmark-gfm')]

unpacker_sources = files(
  'unpacker/cache.c', 'unpacker/extract.c', 'unpacker/main.c', 'unpacker/parse.c',
)
unpacker_dependencies = [confined, dependency('libarchive'), dependency('libxxhash')]
