# The client and the launcher link this too, so it needs only `base`.
job_spec = declare_dependency(
  link_with: static_library('job_spec',
    files('field_types.c', 'fields.c', 'job_spec.c', 'limit.c', 'mounts.c'),
    dependencies: base,
  ),
  dependencies: base,
)
