# shellcheck shell=bash
# Packages: strace
strace -f -qq -e trace=mkdir,rmdir -e signal=none -o trace sh -c 'mkdir a; rmdir a'
cut -d ' ' -f 2- trace | tr -d ' '
