# shellcheck shell=bash
# Packages: pandoc
printf '# Title\n\nSome *text* and a [link](a.html).\n' >a.md
pandoc a.md -o a.docx
pandoc a.docx -t rst
