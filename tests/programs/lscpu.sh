# shellcheck shell=bash
# Packages: util-linux procps
# Tags: image ci
lscpu | grep -E '^(Architecture|CPU\(s\)|On-line|Model name|Thread|Core|Socket|L[123]|NUMA)'
nproc
getconf _NPROCESSORS_ONLN
free | awk '/^Mem/ { print $2 }'
ps -o comm= -p $$
