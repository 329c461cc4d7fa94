/* env.h - this process's environment. */
#pragma once

#include <stdlib.h>

/* Returns NULL if the variable is unset or empty. */
static inline const char *env_value(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}
