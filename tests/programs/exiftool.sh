# shellcheck shell=bash
# Packages: libimage-exiftool-perl imagemagick
convert-im6 -size 8x8 xc:red a.jpg
exiftool -overwrite_original_in_place -Artist=Someone a.jpg
exiftool -Artist -ImageSize -FilePermissions a.jpg
