# shellcheck shell=bash
# Packages: ghostscript
echo '/Helvetica findfont 24 scalefont setfont 72 72 moveto (Hello) show showpage' >a.ps
ps2pdf a.ps
gs -q -sDEVICE=txtwrite -o - a.pdf
gs -q -sDEVICE=pnggray -r50 -o a.png a.pdf
sha256sum a.png
