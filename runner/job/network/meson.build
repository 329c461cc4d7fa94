job_network_sources = files(
  'ca_bundle.c', 'denials.c', 'egress.c', 'network.c', 'port.c', 'secret.c',
)
