# shellcheck shell=bash
# Packages: chromium
# Tags: network image ci
chromium --headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update \
	--no-first-run --dump-dom "$URL" 2>log
