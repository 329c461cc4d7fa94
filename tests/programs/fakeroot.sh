# shellcheck shell=bash
# Packages: fakeroot
# Tags: image ci
echo text >a
fakeroot sh -ec 'install -o root a b; install -o daemon -g mail -m 2750 a c; tar -cf both.tar --mtime=@0 b c'
tar --utc -tvf both.tar
