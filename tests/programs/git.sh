# shellcheck shell=bash
# Packages: git
# Tags: image
export GIT_{AUTHOR,COMMITTER}_{NAME=A,EMAIL=a@example.com,DATE='@1700000000 +0000'}
git init -q -b main first
cd first || exit
seq 1000 >numbers
git add .
git commit -qm Count
git clone -q . ../second
cd ../second || exit
git gc -q
git fsck --strict
git log --stat
