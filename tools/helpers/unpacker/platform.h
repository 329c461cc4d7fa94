/* platform.h - OCI's name for this machine's architecture, and uname's, which some images have. */
#pragma once

#if defined(__x86_64__)
#define PLATFORM_ARCHITECTURE "amd64"
#define PLATFORM_MACHINE "x86_64"
#elif defined(__aarch64__)
#define PLATFORM_ARCHITECTURE "arm64"
#define PLATFORM_MACHINE "aarch64"
#elif defined(__powerpc64__) && defined(__LITTLE_ENDIAN__)
#define PLATFORM_ARCHITECTURE "ppc64le"
#elif defined(__s390x__)
#define PLATFORM_ARCHITECTURE "s390x"
#elif defined(__riscv) && __riscv_xlen == 64
#define PLATFORM_ARCHITECTURE "riscv64"
#elif defined(__arm__)
#define PLATFORM_ARCHITECTURE "arm"
#elif defined(__i386__)
#define PLATFORM_ARCHITECTURE "386"
#else
#error "add OCI's name for this architecture"
#endif

#ifndef PLATFORM_MACHINE
#define PLATFORM_MACHINE PLATFORM_ARCHITECTURE
#endif
