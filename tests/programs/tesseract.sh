# shellcheck shell=bash
# Packages: tesseract-ocr tesseract-ocr-eng ghostscript
echo '/Helvetica findfont 24 scalefont setfont 9 20 moveto (Hello world) show showpage' |
	gs -q -sDEVICE=pnggray -r150 -g400x100 -o a.png -
OMP_THREAD_LIMIT=1 tesseract a.png - --dpi 150
