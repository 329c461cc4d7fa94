/* doctor.h - `jobfs doctor`: trying each thing that a job needs, and changing nothing. */
#pragma once

#include <stdbool.h>

/* Prints the findings, and returns the exit status: 1 if jobs can't run. */
int doctor_run(const char *store_path, bool as_json);
