# shellcheck shell=bash
# Packages: w3m
# Tags: network
w3m -dump "$URL"
echo '<table border=1><tr><td>café<td>2</table>' | w3m -dump -T text/html
