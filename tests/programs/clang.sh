# shellcheck shell=bash
# Packages: clang lld
echo 'int puts(const char *); int main(void) { return puts("linked") < 0; }' >main.c
clang -O2 -flto=thin -fuse-ld=lld main.c -o main
./main
