# shellcheck shell=bash
# Packages: valgrind gcc
echo 'void *malloc(unsigned long); int main(void) { return !malloc(42); }' >main.c
gcc main.c -o main
valgrind --leak-check=full ./main 2>&1 | grep -o 'definitely lost: .*'
