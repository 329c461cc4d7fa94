/* replay.c - a unit test that gives each target the files in its folder of seeds, with any
 * compiler. So the targets keep up with the code, and an input that once failed stays fixed. */
#include <fcntl.h>
#include <glob.h>

#include "fs/base/io.h"
#include "tests/fuzz/targets.h"

static void replay(const char *seeds, const char *name)
{
	AUTO_BUFFER struct buffer pattern = { 0 };
	glob_t found;
	REQUIRE(buffer_printf(&pattern, "%s/%s/*", seeds, name));
	REQUIRE(glob(pattern.data, 0, NULL, &found) == 0);
	for (char **path = found.gl_pathv; *path; path++) {
		AUTO_BUFFER struct buffer input = { 0 };
		REQUIRE(puts(*path) >= 0 && fflush(stdout) == 0);
		REQUIRE(io_read_file(AT_FDCWD, *path, MIB, &input, NULL) >= 0);
		fuzz_find_target(name)(buffer_text(&input), input.size);
	}
	globfree(&found);
}

int main(int argc, char **argv)
{
	REQUIRE(argc == 2);
#define REPLAY(name) replay(argv[1], #name);
	FUZZ_TARGETS(REPLAY)
	return 0;
}
