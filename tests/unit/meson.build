cmocka = dependency('cmocka', required: false)

# A program looks for these beside itself.
launcher_beside = custom_target(input: launcher, output: 'jobfs-launcher', command: ['cp', '@INPUT@', '@OUTPUT@'])
etc_beside = custom_target(input: etc_copier, output: 'jobfs-etc', command: ['cp', '@INPUT@', '@OUTPUT@'])
sniffer_beside = custom_target(input: sniffer, output: 'jobfs-sniffer', command: ['cp', '@INPUT@', '@OUTPUT@'])

# test_NAME.c, with the dependencies and the further sources that it needs.
unit_tests = {
  'accounts': {'uses': [sandbox_common]},
  'artifact': {'uses': [artifact], 'sources': sniffer_beside},
  'base': {'uses': [base]},
  'content': {'uses': [store]},
  'egress': {'uses': [egress]},
  'open_file': {'uses': [mount]},
  'patterns': {'uses': [rules]},
  'policy': {'uses': [policy]},
  'requests': {'uses': [egress]},
  'routes': {'uses': daemon_dependencies, 'sources': openapi_literal},
  'rules': {'uses': [policy]},
  'sandbox': {'uses': [sandbox, policy], 'sources': [launcher_beside, etc_beside]},
  'spec': {'uses': [job_spec]},
  'settings': {'uses': [service]},
  'poller': {'uses': [mount]},
}

if cmocka.found()
  foreach name, unit : unit_tests
    test(name, executable('test_' + name, 'test_' + name + '.c', unit.get('sources', []),
      dependencies: [cmocka, unit['uses']],
    ), timeout: 300)
  endforeach
endif
