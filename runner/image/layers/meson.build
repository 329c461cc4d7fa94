layers_sources = files(
  'commit.c', 'copy.c', 'describe.c', 'image_config.c', 'image_name.c', 'images.c', 'merged.c',
  'seed.c', 'stack.c', 'walk.c',
)
