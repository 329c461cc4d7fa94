# shellcheck shell=bash
# Packages: libreoffice-writer-nogui poppler-utils
# Tags: image
echo 'A café in Zürich' >a.txt
soffice --headless --convert-to pdf a.txt >/dev/null
pdftotext a.pdf -
pdfinfo a.pdf | grep 'Page size'
