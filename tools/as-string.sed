# Turns each line of a text file into a C string literal.
s/[\\"]/\\&/g
s/.*/"&\\n"/
