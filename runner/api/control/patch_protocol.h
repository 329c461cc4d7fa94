/* patch_protocol.h - how jobfs talks to jobfs-patch, in the parcels of fs/base/frame.h.
 *
 * After its greeting (see confine.h) the program takes four for each file: a struct patch_modes,
 * the path, and the bytes before and after, which of a link are its target. It answers with that
 * file's part of a patch, which may be empty.
 */
#pragma once

#include "fs/base/macros.h"

#define PATCH_PROGRAM "jobfs-patch"

/* Both versions of a file are held in memory, beside what they compress to. */
#define PATCH_FILE_MAX (256 * MIB)
#define PATCH_MEMORY_MAX (3 * GIB)

enum {
	PATCH_SECONDS_MAX = 120 /* for one file */
};

/* As in stat(), or 0 where there is no such file. */
struct patch_modes {
	uint32_t before, after;
};
