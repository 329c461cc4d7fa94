/* patch_protocol.h - how jobfs talks to jobfs-patch, in the frames of fs/base/frame.h.
 *
 * After its greeting (see confine.h) the program reads four frames for each file: a struct
 * patch_modes, the path, and the bytes before and after. A link's bytes are its target. The program
 * answers with that file's part of the patch, which may be empty.
 */
#pragma once

#include "fs/base/macros.h"

#define PATCH_PROGRAM "jobfs-patch"

/* Both versions of a file are held in memory, beside what they compress to. */
#define PATCH_FILE_MAX (256 * MIB)
#define PATCH_MEMORY_MAX (3 * GIB)

enum {
	PATCH_SECONDS_MAX = 120 /* For each file. */
};

/* The modes as in stat(), or 0 on a side that has no such file. */
struct patch_modes {
	uint32_t before, after;
};
