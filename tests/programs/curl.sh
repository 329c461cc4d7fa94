# shellcheck shell=bash
# Packages: curl
# Tags: network image
curl -fsS "$URL"
env -i curl -fsS "$URL"
