/* units.h - counts, sizes, durations and times as people write and read them. */
#pragma once

#include "fs/base/error.h"

/* Parses a whole decimal number up to INT64_MAX. */
MUST_CHECK int count_parse(const char *text, uint64_t *out_count, struct error *err);

/* Parses 1048576, 512K, 1.5MiB, "50 MB", in any letter case. K and KiB are 1024, KB is 1000. */
MUST_CHECK int size_parse(const char *text, uint64_t *out_bytes, struct error *err);

/* Parses 90 (seconds), 500ms, 1.5s, 5m or 5min, 2h, 30d, 4w, in any letter case, up to 100 years.
 */
MUST_CHECK int duration_parse(const char *text, int64_t *out_nanoseconds, struct error *err);

/* As duration_parse(), for a time after which data is deleted: it refuses a bare number, which may
 * be meant as days, and `m`, which may be meant as months. */
MUST_CHECK int duration_parse_explicit(const char *text, int64_t *out_nanoseconds,
                                       struct error *err);

/* Parses a number of CPUs such as 2, 0.5 or 1.25, from 0.01 to 100000, into thousandths of a CPU.
 */
MUST_CHECK int cpus_parse(const char *text, uint64_t *out_millicpus, struct error *err);

/* A string that is returned by value, to be used within one expression: size_format(n).text */
struct short_text {
	char text[40];
};

struct short_text size_format(uint64_t bytes);           /* 1.5 MiB */
struct short_text duration_format(int64_t nanoseconds);  /* 2.5s */
struct short_text cpus_format(uint64_t millicpus);       /* 0.25, exactly */
struct short_text time_format(int64_t wall_nanoseconds); /* 2031-01-05T09:30:00.250Z */
