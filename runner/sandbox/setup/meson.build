setup_sources = files(
  'bind_mount.c', 'builder.c', 'copy.c', 'copy_reader.c', 'etc.c', 'etc_accounts.c',
  'etc_copy.c', 'etc_overlay.c',
  'expand_dirs.c', 'hidden_paths.c', 'idmap.c', 'isolate.c', 'landlock_rules.c', 'mount_plan.c',
  'mount_plan_build.c', 'own_layer.c', 'pinned.c', 'remount.c', 'root_overlay.c', 'rootfs.c',
  'sources.c', 'subvolumes.c', 'sysfs.c', 'tmpfs.c', 'trust_stores.c', 'var.c',
)
