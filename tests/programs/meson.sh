# shellcheck shell=bash
# Packages: meson ninja-build gcc
echo 'int main(void) { return 0; }' >main.c
printf '%s\n' "project('hello', 'c')" "test('runs', executable('hello', 'main.c', install: true))" >meson.build
meson setup build | grep -i compiler
meson test -C build | grep Ok:
meson install -C build --destdir ../staged --quiet >/dev/null
find staged -type f -printf '%p %m\n'
