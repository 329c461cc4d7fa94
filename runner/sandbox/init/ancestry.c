/* ancestry.c - the programs that a process runs and descends from (see connect_notify.h). */
#include "runner/sandbox/init/connect_notify.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "runner/sandbox/common/handoff.h"
#include "runner/sandbox/common/procfs.h"

enum {
	GENERATIONS_MAX = 64,
	/* Half of a packet, so that the ancestors leave as much to the policy's paths. */
	PROGRAMS_BYTES_MAX = HANDOFF_BYTES_MAX / 2 - 256,
};

struct ancestry {
	json_t *programs;
	size_t bytes_left, count;
	struct {
		dev_t device;
		ino_t inode;
	} files[GENERATIONS_MAX];
};

static pid_t read_status(int proc, pid_t pid, const char *label)
{
	char path[32], text[512];
	(void)snprintf(path, sizeof(path), "%d/status", pid);
	const char *line = strstr(procfs_read(proc, path, text, sizeof(text)), label);
	return line ? (pid_t)strtol(line + strlen(label), NULL, 10) : 0;
}

pid_t ancestry_process(int proc, pid_t thread)
{
	return read_status(proc, thread, "\nTgid:");
}

static bool is_listed(const struct ancestry *ancestry, const json_t *program)
{
	for (size_t i = 0; i < json_array_size(ancestry->programs); i++)
		if (json_equal(json_array_get(ancestry->programs, i), program))
			return true;
	return false;
}

static void add_path(struct ancestry *ancestry, const char *path)
{
	AUTO_JSON json_t *program = wire_from_bytes(path);
	size_t size = json_dumpb(program, NULL, 0, JSON_ENCODE_ANY) + strlen(",");
	if (size <= ancestry->bytes_left && !is_listed(ancestry, program) &&
	    json_array_append(ancestry->programs, program) == 0)
		ancestry->bytes_left -= size;
}

static void add_process(struct ancestry *ancestry, int proc, pid_t pid)
{
	char link[32], path[PATH_MAX] = "";
	struct stat file;
	(void)snprintf(link, sizeof(link), "%d/exe", pid);
	if (readlinkat(proc, link, path, sizeof(path) - 1) < 0 || fstatat(proc, link, &file, 0) < 0)
		return;
	add_path(ancestry, path);
	ancestry->files[ancestry->count].device = file.st_dev;
	ancestry->files[ancestry->count++].inode = file.st_ino;
}

static bool is_ancestor_program(const struct ancestry *ancestry, const char *path)
{
	struct stat file;
	if (stat(path, &file) < 0)
		return false;
	for (size_t i = 0; i < ancestry->count; i++)
		if (ancestry->files[i].device == file.st_dev &&
		    ancestry->files[i].inode == file.st_ino)
			return true;
	return false;
}

json_t *ancestry_programs(int proc, pid_t thread, char *const *binaries)
{
	struct ancestry ancestry = { json_array(), PROGRAMS_BYTES_MAX };
	pid_t pid = thread;
	for (int generation = 0; generation < GENERATIONS_MAX && pid > INIT_PID; generation++) {
		add_process(&ancestry, proc, pid);
		pid = read_status(proc, pid, "\nPPid:");
	}
	ancestry.bytes_left += PROGRAMS_BYTES_MAX;
	for (; binaries && *binaries; binaries++)
		if (is_ancestor_program(&ancestry, *binaries))
			add_path(&ancestry, *binaries);
	return ancestry.programs;
}
