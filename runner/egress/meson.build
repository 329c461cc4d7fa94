# llhttp is strict by default from version 9 on. Debian 12 has no such library, but its package
# node-llhttp installs the C sources of 8.1, which are strict when compiled so.
llhttp = dependency('libllhttp', version: '>= 9', required: false)
if not llhttp.found()
  llhttp_sources = '/usr/share/llhttp'
  if not import('fs').is_file(llhttp_sources / 'llhttp.c')
    error('llhttp is missing: install libllhttp 9 or later, or on Debian 12 node-llhttp')
  endif
  llhttp_header = declare_dependency(
    include_directories: include_directories('/usr/share/include/llhttp', is_system: true),
    compile_args: '-DLLHTTP_STRICT_MODE=1',
  )
  llhttp = declare_dependency(
    link_with: static_library('llhttp',
      [llhttp_sources / 'api.c', llhttp_sources / 'http.c', llhttp_sources / 'llhttp.c'],
      c_args: '-w',
      dependencies: llhttp_header,
    ),
    dependencies: llhttp_header,
  )
endif

# The daemon uses this too, to read the responses of a job's servers.
http_message = declare_dependency(
  link_with: static_library('http_message',
    files(
      'http_message.c',
    ),
    dependencies: [base, llhttp],
  ),
  dependencies: [base, llhttp],
)

# All but main(), so that tests can link it.
egress_uses = [encoding, rules, sandbox_common, http_message, dependency('libssl')]
egress = declare_dependency(
  link_with: static_library('egress',
    files(
      'acceptor.c', 'byte_range.c', 'ca.c', 'client_hello.c', 'confine.c', 'connection.c',
      'connections.c', 'detect.c', 'dial.c', 'dns.c', 'exchange.c', 'half_relay.c', 'inbound.c',
      'mask.c', 'reporter.c', 'request.c', 'respond.c', 'secrets.c', 'stream.c', 'tls.c',
      'trust_store.c', 'upstream_proxy.c',
    ),
    dependencies: egress_uses,
  ),
  dependencies: egress_uses,
)

egress_sources = files('main.c')
