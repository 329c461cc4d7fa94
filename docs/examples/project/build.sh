#!/bin/sh
# Tests the project, and packs it into one file in the directory $1.
set -e
python3 -B -m unittest
python3 -m zipapp . --main prices:main --output "$1/prices.pyz"
