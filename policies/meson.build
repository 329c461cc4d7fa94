# The default policy as a C string, so that the daemon needs no file beside it.
default_policy_text = import('fs').read('default.yaml')
foreach escape : [['\\', '\\\\'], ['"', '\\"'], ['\n', '\\n']]
  default_policy_text = default_policy_text.replace(escape[0], escape[1])
endforeach
configure_file(
  output: 'builtin.h',
  configuration: {'DEFAULT_POLICY_YAML': '"' + default_policy_text + '"'},
)

install_data('default.yaml', 'example.yaml', install_dir: get_option('datadir') / 'jobfs/policies')
