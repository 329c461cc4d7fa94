# shellcheck shell=bash
# Packages: gnuplot-nox
gnuplot -e 'set terminal pngcairo size 300,200; set title "Sine"; plot sin(x)' | sha256sum
