/* clock.h - time as signed 64-bit nanoseconds. */
#pragma once

#include <time.h>

#include "fs/base/macros.h"

#define MILLISECOND ((int64_t)1000000)
#define SECOND ((int64_t)1000000000)
#define NEVER INT64_MAX

/* Wall-clock time since 1970, for records. */
int64_t clock_wall(void);

/* Monotonic ("steady") time, for deadlines. */
int64_t clock_steady(void);

struct timespec clock_timespec(int64_t time);

/* A timeout for poll() that ends no earlier than a steady deadline; -1 for NEVER. */
int clock_poll_timeout(int64_t deadline);
