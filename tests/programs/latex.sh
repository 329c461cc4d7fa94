# shellcheck shell=bash
# Packages: texlive-latex-base poppler-utils
cat >a.tex <<'END'
\documentclass{article}
\usepackage[T1]{fontenc}
\begin{document} \section{Sums} Caf\'e: $\sum_{i=1}^n i$ \end{document}
END
pdflatex -interaction=batchmode a.tex >log 2>&1
pdftotext a.pdf -
pdffonts a.pdf
pdfinfo a.pdf | grep 'Page size'
