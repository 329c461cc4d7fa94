# shellcheck shell=bash
# Packages: libreoffice-calc-nogui
printf '6,7,=A1*B1\n' >a.csv
soffice --headless --convert-to xlsx a.csv >/dev/null
soffice --headless --convert-to csv --outdir back a.xlsx >/dev/null
cat back/a.csv
