# shellcheck shell=bash
# Packages: g++ ccache
cat >sum.cc <<'END'
#include <cstdio>
#include <omp.h>
int main() {
    long sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (int i = 0; i < 1000; i++) sum += i;
    std::printf("%ld on %d threads\n", sum, omp_get_max_threads());
}
END
for _ in first again; do ccache g++ -fopenmp -fsanitize=address -c sum.cc; done
ccache --print-stats | grep direct_cache_hit
g++ -fopenmp -fsanitize=address sum.o -o sum
./sum
