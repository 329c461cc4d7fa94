# shellcheck shell=bash
# Packages: rsync
# Tags: image
mkdir from
cp -p /etc/os-release /usr/bin/env from
rsync -a /usr/share/common-licenses from
tar -cf - from | tar -xf - --transform s/from/to/
find to -printf '%p %y %m\n' | sort
