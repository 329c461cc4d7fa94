job_network_sources = files(
  'ca_bundle.c', 'ca_stores.c', 'denials.c', 'egress.c', 'network.c', 'nss_database.c', 'port.c',
  'secret.c',
)
