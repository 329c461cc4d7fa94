port_sources = files('forward.c', 'heads.c', 'names.c', 'refusal.c', 'tunnel.c')
