/* terminal.c - opening a command's pseudo-terminal (see internal.h). */
#include "runner/sandbox/host/internal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "fs/base/cleanup.h"

#define OPEN_FLAGS (O_RDWR | O_NOCTTY | O_CLOEXEC)

/* Sets IUTF8, so that a backspace erases a whole character, as the job's LANG promises. */
static int use_utf8(int slave)
{
	struct termios modes;
	if (tcgetattr(slave, &modes) < 0)
		return -1;
	modes.c_iflag |= IUTF8;
	return tcsetattr(slave, TCSANOW, &modes);
}

int terminal_open(int devpts, struct job_user owner, uint16_t rows, uint16_t columns,
                  int *out_master, int *out_slave, struct error *err)
{
	AUTO_CLOSE int master = openat(devpts, "ptmx", OPEN_FLAGS);
	if (master < 0 && errno == ENOSPC)
		return error_msg(
			err, ENOSPC,
			"the job has all the terminals that it may: end one that uses --tty");
	if (master < 0 || unlockpt(master) < 0)
		return error_set(err, errno, "open a terminal");

	AUTO_CLOSE int slave = ioctl(master, TIOCGPTPEER, OPEN_FLAGS);
	struct winsize size = { .ws_row = rows, .ws_col = columns };
	if (slave < 0 || fchown(slave, owner.uid, owner.gid) < 0 || use_utf8(slave) < 0 ||
	    ioctl(master, TIOCSWINSZ, &size) < 0)
		return error_set(err, errno, "set up a terminal");
	*out_master = take_fd(&master);
	*out_slave = take_fd(&slave);
	return 0;
}
