/* summary.h - what `run` says on stderr once its job has ended. */
#pragma once

#include "fs/base/wire.h"

/* `result` is that of the `run` request. When quiet, only a failure of jobfs itself is told. */
void summary_print(const json_t *result, bool quiet);
