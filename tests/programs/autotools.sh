# shellcheck shell=bash
# Packages: autoconf automake gcc make
echo 'int puts(const char *); int main(void) { return puts(PACKAGE_STRING) < 0; }' >hello.c
echo 'AC_INIT([hello], [1.0]) AM_INIT_AUTOMAKE([foreign]) AC_PROG_CC AC_CONFIG_FILES([Makefile]) AC_OUTPUT' |
	sed 's/) /)\n/g' >configure.ac
echo 'bin_PROGRAMS = hello' >Makefile.am
autoreconf --install
./configure --quiet --prefix ~/.local
make -s -j2 install >/dev/null
hello
