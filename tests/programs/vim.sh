# shellcheck shell=bash
# Packages: vim
echo 'print("helo")' >a.py
vim --not-a-term -c '%s/helo/hello/' -c 'call append(0, "# " . &filetype)' -c wq a.py >/dev/null
cat a.py
