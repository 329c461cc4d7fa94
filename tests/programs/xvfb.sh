# shellcheck shell=bash
# Packages: xvfb xauth x11-utils
xvfb-run --server-args='-screen 0 320x200x24' xdpyinfo | grep dimensions
