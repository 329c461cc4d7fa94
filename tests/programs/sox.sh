# shellcheck shell=bash
# Packages: sox
sox -R -n -r 8000 a.wav synth 1 sine 440 gain -6
sox -R a.wav a.flac reverse
soxi a.flac
