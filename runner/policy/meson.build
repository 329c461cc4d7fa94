# What evaluates a job's traffic, apart from what reads its policy: the proxy needs only this.
rules = declare_dependency(
  link_with: static_library('rules',
    files(
      'host.c', 'network.c', 'network_request.c', 'pattern.c', 'rpc.c', 'rule.c', 'target.c',
    ),
    dependencies: base,
  ),
  dependencies: base,
)

policy = declare_dependency(
  link_with: static_library('policy',
    files(
      'describe.c', 'document.c', 'entries.c', 'explain.c', 'operator_network.c', 'policy.c',
      'schema.c', 'schema_reader.c', 'schema_shape.c', 'schema_values.c', 'suggest.c', 'validate.c',
    ),
    dependencies: [rules, job_spec, crypto, dependency('yaml-0.1')],
  ),
  dependencies: [rules, job_spec],
)
