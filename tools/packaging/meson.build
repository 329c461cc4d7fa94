prefix = get_option('prefix')
paths = {
  'bindir': prefix / get_option('bindir'),
  'programs_dir': prefix / programs_dir,
  'shared_dir': prefix / shared_dir,
}

# Relative where they can be, so that a tree under $DESTDIR works where it lies.
to_prefix = prefix
if not import('fs').is_absolute(get_option('bindir'))
  to_prefix = ''
  foreach level : get_option('bindir').split('/')
    to_prefix = to_prefix / '..'
  endforeach
endif
foreach name : ['jobfs', 'jobfsd']
  install_symlink(name, pointing_to: to_prefix / programs_dir / name, install_dir: get_option('bindir'))
endforeach

# systemd reads these below /usr/local as it does below /usr, and never from a libdir.
foreach manager : ['system', 'user']
  unit = configure_file(input: manager + '.service.in', output: '@BASENAME@', configuration: paths)
  install_data(unit, rename: 'jobfs.service', install_dir: 'lib/systemd' / manager)
endforeach
install_data('sysusers.conf', rename: 'jobfs.conf', install_dir: 'lib/sysusers.d')
install_data('system.yaml', install_dir: shared_dir)

# Not in /etc/apparmor.d, where it would keep an AppArmor before 4.0 from loading its profiles.
configure_file(
  input: 'apparmor.in', output: 'apparmor', configuration: paths, install_dir: shared_dir,
)

install_data('completion.bash', rename: 'jobfs', install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completion.zsh', rename: '_jobfs', install_dir: get_option('zsh_completions_dir'))

manual_dir = get_option('datadir') / 'doc/jobfs'
install_data(meson.project_source_root() / 'README.md', install_dir: manual_dir)
install_subdir(meson.project_source_root() / 'docs', exclude_directories: 'man', install_dir: manual_dir)
# The manual links to these, and its commands name them.
install_data(meson.project_source_root() / 'fs/store/schema.sql', install_dir: manual_dir / 'fs/store')
install_data(meson.project_source_root() / 'fs/bucket/index.h', install_dir: manual_dir / 'fs/bucket')
install_symlink('policies', pointing_to: '../../jobfs/policies', install_dir: manual_dir)
