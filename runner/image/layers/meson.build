layers_sources = files()
