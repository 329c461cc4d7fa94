fuzz_sources = files(
  'account.c', 'base.c', 'bucket.c', 'egress.c', 'http.c', 'image.c', 'manifest.c', 'policy.c',
  'targets.c',
)
fuzz_uses = [daemon_dependencies, egress, unpacker]
fuzz_targets = static_library('fuzz_targets', fuzz_sources, dependencies: fuzz_uses)

test('fuzz_seeds',
  executable('replay', 'replay.c', link_with: fuzz_targets, dependencies: fuzz_uses),
  args: meson.current_source_dir() / 'seeds',
)

# Only clang can link this, and only tests/fuzz/run asks for it.
executable('fuzzer', 'libfuzzer.c', link_with: fuzz_targets, dependencies: fuzz_uses,
  link_args: '-fsanitize=fuzzer', build_by_default: false,
)
