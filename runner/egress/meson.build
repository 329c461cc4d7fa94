# The daemon reads the responses of a job's servers with this too.
http_parser = cc.find_library('http_parser')
http_message = declare_dependency(
  link_with: static_library('http_message',
    files(
      'http_message.c',
    ),
    dependencies: [base, http_parser],
  ),
  dependencies: [base, http_parser],
)

# All but main(), so that tests can link it.
egress_uses = [encoding, rules, sandbox_common, http_message, dependency('libssl')]
egress = declare_dependency(
  link_with: static_library('egress',
    files(
      'acceptor.c', 'ca.c', 'client_hello.c', 'confine.c', 'connection.c', 'connections.c',
      'detect.c', 'dial.c', 'dns.c', 'exchange.c', 'half_relay.c', 'inbound.c', 'mask.c',
      'reporter.c', 'request.c', 'respond.c', 'secrets.c', 'stream.c', 'tls.c', 'trust_store.c',
      'upstream_proxy.c',
    ),
    dependencies: egress_uses,
  ),
  dependencies: egress_uses,
)

egress_sources = files('main.c')
