# shellcheck shell=bash
# Packages: cmake gcc make
echo 'int main(void) { return 0; }' >main.c
cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.20)
project(hello C)
cmake_host_system_information(RESULT host QUERY DISTRIB_ID NUMBER_OF_LOGICAL_CORES)
message("${host} ${CMAKE_LIBRARY_ARCHITECTURE}")
include(GNUInstallDirs)
add_executable(hello main.c)
install(TARGETS hello)
enable_testing()
add_test(runs hello)
END
cmake -B build -DCMAKE_INSTALL_PREFIX=/usr
cmake --build build --parallel
ctest --test-dir build | grep passed
grep INSTALL_LIBDIR: build/CMakeCache.txt
