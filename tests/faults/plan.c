#include "tests/faults/plan.h"

#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tests/faults/disk.h"

static struct {
	enum call call;
	long calls_left;
	int code;
	bool lasts;
	const char *mark, *ignored;
} plan;

static long number(const char *variable)
{
	const char *text = getenv(variable);
	return text ? strtol(text, NULL, 10) : 0;
}

bool plan_load(void)
{
	const char *call = getenv("FAULT_CALL");
	plan.mark = getenv("FAULT_MARK");
	if (!call || !plan.mark)
		return false;
	plan.call = strcmp(call, "write") == 0 ? CALL_WRITE : CALL_SYNC;
	plan.calls_left = number("FAULT_AT");
	plan.code = (int)number("FAULT_ERRNO");
	plan.lasts = number("FAULT_LASTS");
	plan.ignored = getenv("FAULT_IGNORE");
	disk_seed((unsigned)number("FAULT_SEED"));
	return true;
}

int plan_next(enum call call)
{
	if (plan.calls_left == 0)
		return plan.lasts && access(plan.mark, F_OK) == 0 ? plan.code : 0;
	if (call != plan.call || --plan.calls_left > 0)
		return 0;
	if (mknod(plan.mark, S_IFREG | 0600, 0) < 0)
		abort();
	if (plan.code == 0)
		plan_cut_power();
	return plan.code;
}

bool plan_ignores_sync(const char *path)
{
	return plan.ignored && fnmatch(plan.ignored, path, 0) == 0;
}

void plan_cut_power(void)
{
	disk_lose_power();
	kill(getpid(), SIGKILL);
	abort();
}
