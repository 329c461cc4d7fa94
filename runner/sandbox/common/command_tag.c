#include "runner/sandbox/common/command_tag.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/procfs.h"

#define TAG_LABEL "\nMax file locks"

int command_tag_set(uint32_t number)
{
	return setrlimit(COMMAND_TAG_RESOURCE, &(struct rlimit){ number, number });
}

static uint32_t read_tag(int dir, const char *limits_path)
{
	char text[2048];
	const char *line = strstr(procfs_read(dir, limits_path, text, sizeof(text)), TAG_LABEL);
	uint64_t value = line ? strtoull(line + strlen(TAG_LABEL), NULL, 10) : 0;
	return value <= UINT32_MAX ? (uint32_t)value : 0;
}

uint32_t command_tag_get(pid_t pid)
{
	char path[32];
	(void)snprintf(path, sizeof(path), "/proc/%d/limits", pid);
	return read_tag(AT_FDCWD, path);
}

static int visit_if_tagged(int proc, const char *name, const struct command_tag_walk *walk)
{
	if (!isdigit((unsigned char)*name) || strcmp(name, "1") == 0)
		return 0;
	AUTO_CLOSE int process = openat(proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint32_t tag = read_tag(process, "limits");
	if (tag == 0 || tag == COMMAND_TAG_INIT ||
	    (walk->number != COMMAND_TAG_ANY && tag != walk->number))
		return 0;
	walk->visit(walk->context, process, (pid_t)strtol(name, NULL, 10));
	return 1;
}

int command_tag_walk(int proc, const struct command_tag_walk *walk)
{
	AUTO_CLOSE int list = openat(proc, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (list < 0)
		return -errno;
	/* Not readdir(), whose buffer a sandbox that is out of memory might be refused. */
	_Alignas(struct dirent64) char items[4096];
	int found = 0;
	ssize_t size;
	while ((size = getdents64(list, items, sizeof(items))) > 0) {
		for (ssize_t at = 0; at < size;) {
			const struct dirent64 *item = (const void *)(items + at);
			found += visit_if_tagged(proc, item->d_name, walk);
			at += item->d_reclen;
		}
	}
	return size < 0 ? -errno : found;
}

static void kill_process(void *context, int process, pid_t pid)
{
	pidfd_send_signal(process, SIGKILL, NULL, 0);
}

int command_tag_kill(int proc, uint32_t number)
{
	return command_tag_walk(proc, &(struct command_tag_walk){ number, kill_process });
}
