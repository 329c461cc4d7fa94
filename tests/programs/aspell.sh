# shellcheck shell=bash
# Packages: aspell aspell-en
echo 'The quick brwon fox' | aspell --lang en list
