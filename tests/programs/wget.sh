# shellcheck shell=bash
# Packages: wget
# Tags: network image
wget -qO- "$URL"
env -i wget -qO- "$URL"
