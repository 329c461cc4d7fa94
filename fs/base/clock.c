#include "fs/base/clock.h"

#include <limits.h>

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t clock_wall(void)
{
	return read_clock(CLOCK_REALTIME);
}

int64_t clock_steady(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

struct timespec clock_timespec(int64_t time)
{
	bool borrow = time % SECOND < 0; /* before 1970 */
	return (struct timespec){ time / SECOND - borrow, time % SECOND + borrow * SECOND };
}

int clock_poll_timeout(int64_t deadline)
{
	if (deadline == NEVER)
		return -1;
	int64_t left = (deadline - clock_steady() + MILLISECOND - 1) / MILLISECOND;
	return (int)MAX(0, MIN(left, INT_MAX));
}
