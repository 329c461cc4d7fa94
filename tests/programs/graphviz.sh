# shellcheck shell=bash
# Packages: graphviz
echo 'digraph { fetch -> build -> test }' >a.dot
dot -Tplain a.dot
dot -Tpng a.dot | sha256sum
