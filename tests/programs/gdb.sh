# shellcheck shell=bash
# Packages: gdb gcc
echo 'int twice(int n) { return 2 * n; } int main(void) { return twice(21) - 42; }' >main.c
gcc -g main.c -o main
gdb -batch -ex 'break twice' -ex run -ex backtrace -ex finish ./main
