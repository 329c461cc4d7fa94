# shellcheck shell=bash
# Packages: imagemagick fonts-dejavu-core
convert-im6 -size 200x50 xc:ivory -font DejaVu-Sans -pointsize 24 -annotate +10+35 Hello a.png
convert-im6 a.png -resize 50% a.jpg
identify-im6 -format '%m %wx%h %#\n' a.png a.jpg
identify-im6 -list policy
