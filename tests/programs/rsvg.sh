# shellcheck shell=bash
# Packages: librsvg2-bin fonts-dejavu-core
echo '<svg xmlns="http://www.w3.org/2000/svg" width="99" height="40"><text y="30" font-family="serif">Hello</text></svg>' >a.svg
rsvg-convert a.svg | sha256sum
