project('jobfs', 'c',
  version: '0.1.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true',
    'b_ndebug=true'],
)

cc = meson.get_compiler('c')
shared_dir = get_option('datadir') / 'jobfs'
add_project_arguments(
  '-D_GNU_SOURCE',
  '-D_FILE_OFFSET_BITS=64',
  '-DJOBFS_VERSION="@0@"'.format(meson.project_version()),
  '-DSHARED_DIR="@0@"'.format(get_option('prefix') / shared_dir),
  cc.get_supported_arguments(
    '-fstack-protector-strong', '-Wshadow', '-Wformat=2', '-Wvla', '-Wmissing-prototypes',
    '-Wstrict-prototypes', '-Wno-missing-field-initializers', '-Wno-unused-parameter',
  ),
  language: 'c',
)
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

root = include_directories('.')
threads = dependency('threads')
jansson = dependency('jansson')
crypto = dependency('libcrypto')

# For custom_target(): turns a text file into a C string literal.
as_c_string = {
  'command': [find_program('sed'), '-f', files('tools/as-string.sed'), '@INPUT@'],
  'capture': true,
}

# Each folder may use only those above it.
subdir('fs/base')
subdir('fs/store')
subdir('fs/bucket')
subdir('fs/tree')
subdir('fs/artifact')
subdir('fs/mount')
subdir('policies')
subdir('runner/spec')
subdir('tools/docgen')
subdir('runner/policy')
subdir('runner/sandbox')
subdir('runner/egress')
subdir('runner/image')
subdir('runner/job')
subdir('runner/service')
subdir('runner/report')
subdir('runner/api/http')
subdir('runner/api/rest')
subdir('runner/api/e2b')
subdir('runner/api/port')
subdir('runner/api/web')
subdir('runner/api/control')
subdir('tools/helpers')
subdir('tools/jobfs')
subdir('tools/mcp')
subdir('tools/jobfsd')

# The programs find each other by lying side by side: here, and once they are installed.
programs_dir = get_option('libexecdir') / 'jobfs'
program = {'install': true, 'install_dir': programs_dir}
executable('jobfs', client_sources, dependencies: [job_spec, report], kwargs: program)
jobfsd = executable('jobfsd', daemon_sources, dependencies: daemon_dependencies, kwargs: program)
executable('jobfs-mcp', mcp_sources, dependencies: [encoding, job_spec], kwargs: program)
executable('jobfs-egress', egress_sources, dependencies: egress, kwargs: program)
executable('jobfs-unpacker', unpacker_sources, dependencies: unpacker_dependencies, kwargs: program)
launcher = executable('jobfs-launcher', launcher_sources, dependencies: sandbox_common, kwargs: program)
sniffer = executable('jobfs-sniffer', sniffer_sources, dependencies: sniffer_dependencies, kwargs: program)
executable('jobfs-patch', patch_sources, dependencies: patch_dependencies, kwargs: program)
etc_copier = executable('jobfs-etc', etc_sources, dependencies: etc_dependencies, kwargs: program)
executable('jobfs-markdown', markdown_sources, dependencies: markdown_dependencies, kwargs: program)

subdir('tools/packaging')
subdir('docs/man')
if get_option('tests')
  subdir('tests')
endif
