/* assertion_log.c - lets the suite see a failed assertion in any program of a test build.
 *
 * Most of our processes have no stderr and can open no file, and a parent may just start another
 * when one dies. So each program maps the file `failed-assertion` at its start, if tests/run has
 * put one beside it. A mapping outlasts fork(), pivot_root(), seccomp and the closing of
 * descriptors.
 *
 * This file is part of the base library where assertions are on, and replaces libc's handler.
 */
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"

enum {
	ASSERTION_LOG_BYTES = 4096
};

static char *assertion_log = MAP_FAILED;

__attribute__((constructor)) static void map_assertion_log(void)
{
	AUTO_FREE char *path = NULL;
	if (path_of_program("failed-assertion", &path, NULL) < 0)
		return;
	AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
	if (fd >= 0)
		assertion_log =
			mmap(NULL, ASSERTION_LOG_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
void __assert_fail(const char *condition, const char *file, unsigned line, const char *function)
{
	char text[ASSERTION_LOG_BYTES];
	(void)snprintf(text, sizeof(text), "%s: %s:%u: %s: Assertion `%s' failed.\n",
	               program_invocation_short_name, file, line, function, condition);
	if (assertion_log != MAP_FAILED && !assertion_log[0])
		(void)snprintf(assertion_log, ASSERTION_LOG_BYTES, "%s", text);
	(void)fputs(text, stderr);
	abort();
}
