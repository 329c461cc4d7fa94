cmocka = dependency('cmocka', required: false)

# A program looks for these beside itself.
launcher_beside = custom_target(input: launcher, output: 'jobfs-launcher', command: ['cp', '@INPUT@', '@OUTPUT@'])
sniffer_beside = custom_target(input: sniffer, output: 'jobfs-sniffer', command: ['cp', '@INPUT@', '@OUTPUT@'])

# test_NAME.c, with the dependencies and the further sources that it needs.
unit_tests = {
  'artifact': {'uses': [artifact], 'sources': sniffer_beside},
  'base': {'uses': [base]},
  'content': {'uses': [store]},
  'egress': {'uses': [egress]},
  'patterns': {'uses': [rules]},
  'policy': {'uses': [policy]},
  'requests': {'uses': [egress]},
  'routes': {
    'uses': daemon_dependencies, 'sources': openapi_literal,
    'objects': jobfsd.extract_all_objects(recursive: false), 'link': '-Wl,--wrap=main',
  },
  'rules': {'uses': [policy]},
  'sandbox': {'uses': [sandbox, policy], 'sources': launcher_beside},
  'settings': {
    'uses': [policy],
    'sources': files(
      '../../fs/store/remote/address.c',
      '../../runner/job/secret.c', '../../tools/jobfsd/http/endpoint.c',
      '../../tools/jobfsd/port/names.c', '../../tools/jobfsd/settings.c',
      '../../tools/jobfsd/settings_templates.c',
    ),
  },
  'vigil': {'uses': [mount]},
}

if cmocka.found()
  foreach name, unit : unit_tests
    test(name, executable('test_' + name, 'test_' + name + '.c', unit.get('sources', []),
      dependencies: [cmocka, unit['uses']], objects: unit.get('objects', []),
      link_args: unit.get('link', []),
    ), timeout: 300)
  endforeach
endif
