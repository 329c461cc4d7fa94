/* libfuzzer.c - libFuzzer's entry point, which runs the target that $JOBFS_FUZZ_TARGET names. */
#include "tests/fuzz/targets.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static fuzz_target_fn *target;
	if (!target)
		target = fuzz_find_target(getenv("JOBFS_FUZZ_TARGET") ?: "");
	target((const char *)data, size);
	return 0;
}
