unpacker_sources = files('cache.c', 'extract.c', 'main.c', 'parse.c')
unpacker_dependencies = [confined, dependency('libarchive'), dependency('libxxhash')]
