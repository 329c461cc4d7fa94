# shellcheck shell=bash
# Packages: dpkg-dev
mkdir -p hello/DEBIAN hello/usr/bin
echo 'echo hello' >hello/usr/bin/hello
printf '%s\n' 'Package: hello' 'Version: 1' "Architecture: $(dpkg-architecture -qDEB_HOST_ARCH)" \
	'Maintainer: A <a@example.com>' 'Description: Greets' >hello/DEBIAN/control
SOURCE_DATE_EPOCH=1 dpkg-deb --root-owner-group --build hello
sha256sum hello.deb
dpkg-vendor --query vendor
