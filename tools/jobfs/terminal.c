/* terminal.c - the size and raw mode of our own terminal. See attach.h. */
#include "tools/jobfs/attach.h"

#include <stdatomic.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "fs/base/env.h"

static struct termios original;
static atomic_bool is_raw;

json_t *terminal_describe(void)
{
	struct winsize size = { 0 };
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && ioctl(fd, TIOCGWINSZ, &size) < 0; fd++)
		;
	const char *term = env_value("TERM");
	return json_pack("{s:i, s:i, s:o*}", "rows", size.ws_row, "columns", size.ws_col, "term",
	                 term ? wire_from_bytes(term) : NULL);
}

void terminal_make_raw(void)
{
	if (tcgetattr(STDIN_FILENO, &original) < 0)
		return;
	struct termios raw = original;
	cfmakeraw(&raw);
	is_raw = true;
	tcsetattr(STDIN_FILENO, TCSADRAIN, &raw);
}

void terminal_restore(void)
{
	if (atomic_exchange(&is_raw, false))
		tcsetattr(STDIN_FILENO, TCSANOW, &original);
}
