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
	ROOM = HANDOFF_BYTES_MAX / 2 - 256,
};

struct lineage {
	json_t *programs;
	size_t room, count;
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

static bool is_listed(const struct lineage *lineage, const json_t *program)
{
	for (size_t i = 0; i < json_array_size(lineage->programs); i++)
		if (json_equal(json_array_get(lineage->programs, i), program))
			return true;
	return false;
}

static void add_path(struct lineage *lineage, const char *path)
{
	AUTO_JSON json_t *program = wire_from_bytes(path);
	size_t size = json_dumpb(program, NULL, 0, JSON_ENCODE_ANY) + strlen(",");
	if (size <= lineage->room && !is_listed(lineage, program) &&
	    json_array_append(lineage->programs, program) == 0)
		lineage->room -= size;
}

static void add_process(struct lineage *lineage, int proc, pid_t pid)
{
	char link[32], path[PATH_MAX] = "";
	struct stat file;
	(void)snprintf(link, sizeof(link), "%d/exe", pid);
	if (readlinkat(proc, link, path, sizeof(path) - 1) < 0 || fstatat(proc, link, &file, 0) < 0)
		return;
	add_path(lineage, path);
	lineage->files[lineage->count].device = file.st_dev;
	lineage->files[lineage->count++].inode = file.st_ino;
}

static bool leads_to_one(const struct lineage *lineage, const char *path)
{
	struct stat file;
	if (stat(path, &file) < 0)
		return false;
	for (size_t i = 0; i < lineage->count; i++)
		if (lineage->files[i].device == file.st_dev &&
		    lineage->files[i].inode == file.st_ino)
			return true;
	return false;
}

json_t *ancestry_programs(int proc, pid_t thread, char *const *binaries)
{
	struct lineage lineage = { json_array(), ROOM };
	pid_t pid = thread;
	for (int generation = 0; generation < GENERATIONS_MAX && pid > INIT_PID; generation++) {
		add_process(&lineage, proc, pid);
		pid = read_status(proc, pid, "\nPPid:");
	}
	lineage.room += ROOM;
	for (; binaries && *binaries; binaries++)
		if (leads_to_one(&lineage, *binaries))
			add_path(&lineage, *binaries);
	return lineage.programs;
}
