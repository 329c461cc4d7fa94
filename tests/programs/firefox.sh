# shellcheck shell=bash
# Packages: firefox-esr
# Tags: network
firefox-esr --headless --window-size 300,100 --screenshot "$PWD/page.png" "$URL" >log 2>&1
sha256sum page.png
