# shellcheck shell=bash
# Packages: poppler-utils groff-base ghostscript
echo 'Some text' | groff | ps2pdf - a.pdf
pdfunite a.pdf a.pdf both.pdf
pdftoppm -r 40 -png both.pdf page
sha256sum page*
