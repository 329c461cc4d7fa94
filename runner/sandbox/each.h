/* each.h - walking a buffer that is used as an array. */
#pragma once

#include "fs/base/buffer.h"

/* The body must not append to the buffer. */
#define BUFFER_EACH(type, item, buffer)                                                            \
	for (__typeof__(type) *(item) = BUFFER_ITEMS(buffer, __typeof__(type));                    \
	     (item) && (const char *)(item) < (buffer)->data + (buffer)->size; (item)++)
