# shellcheck shell=bash
# Packages: fakeroot
# Tags: image ci
echo text >a
fakeroot sh -ec 'install -o root a b; install -o 1 -g 8 -m 2750 a c; tar --numeric-owner -cf both.tar --mtime=@0 b c'
tar --utc -tvf both.tar
