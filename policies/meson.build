# The built-in policies as C strings, so that the daemon needs no file beside it.
builtin_policies = {}
names = []
foreach name : ['default.yaml', 'github-read.yaml', 'offline.yaml', 'packages.yaml']
  text = import('fs').read(name)
  foreach escape : [['\\', '\\\\'], ['"', '\\"'], ['\n', '\\n']]
    text = text.replace(escape[0], escape[1])
  endforeach
  builtin_policies += {name.underscorify().to_upper(): '"' + text + '"'}
  names += '"' + name.split('.')[0] + '"'
endforeach
builtin_policies += {'BUILTIN_NAMES': ', '.join(names)}
configure_file(output: 'builtin.h', configuration: builtin_policies)

install_data(
  'default.yaml', 'example.yaml', 'github-read.yaml', 'notepad.yaml', 'offline.yaml',
  'packages.yaml',
  install_dir: shared_dir / 'policies',
)
