service = declare_dependency(
  link_with: static_library('service',
    files(
      'admission.c', 'bucket_sync.c', 'commit.c', 'jobs.c', 'keys.c', 'listen_address.c', 'maintenance.c',
      'mount.c', 'port_domain.c', 'recover.c', 'retention.c', 'settings.c', 'settings_templates.c',
      'verify.c',
    ),
    dependencies: job,
  ),
  dependencies: job,
)
