# shellcheck shell=bash
# Packages: man-db
printf '.TH GREET 1\n.SH NAME\ngreet \\- says hello\n' >greet.1
man --local-file greet.1
manpath
