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

etc_sources = files('etc/main.c', 'etc/shipped.c')
etc_dependencies = [sandbox_common, crypto]

patch_sources = files('patch.c')
patch_dependencies = [confined, dependency('libgit2')]

markdown_sources = files(
  'markdown/control_chars.c', 'markdown/links.c', 'markdown/main.c', 'markdown/tags.c',
  'markdown/tree.c',
)
markdown_dependencies = [confined, dependency('libcmark-gfm')]

unpacker_uses = [confined, crypto, dependency('libarchive'), dependency('zlib')]
unpacker = declare_dependency(
  link_with: static_library('unpacker',
    files(
      'unpacker/blob_reader.c', 'unpacker/digest.c', 'unpacker/directory.c', 'unpacker/export.c',
      'unpacker/import.c', 'unpacker/manifest.c', 'unpacker/members.c', 'unpacker/root_shape.c',
      'unpacker/sender.c', 'unpacker/spool.c', 'unpacker/tar.c', 'unpacker/tar_writer.c',
      '../../runner/image/unpacker_protocol.c',
    ),
    dependencies: unpacker_uses,
  ),
  dependencies: unpacker_uses,
)
unpacker_sources = files('unpacker/main.c')
unpacker_dependencies = [unpacker]
