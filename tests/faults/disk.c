#include "tests/faults/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SECTOR = 512
};

enum outcome {
	DROPPED,
	KEPT,
	TORN,
	OUTCOMES
};

struct change {
	struct change *next;
	bool truncates; /* to `offset` */
	size_t offset, size;
	char bytes[];
};

struct disk_file {
	struct disk_file *next;
	char *synced;
	size_t size;
	struct change *changes, **changes_end; /* oldest first */
};

/* What a name has led to, newest first, back to when its directory was synced. */
struct meaning {
	struct meaning *earlier;
	struct disk_file *file; /* NULL for nothing */
};

struct name {
	struct name *next;
	char *path;
	struct meaning *meaning;
};

static struct name *names;
static struct disk_file *files; /* never freed, since one that is unlinked may still be open */
static unsigned short random_state[3];

static void need(bool condition, const char *what)
{
	if (!condition) {
		perror(what);
		abort();
	}
}

static void *zeroed(size_t size)
{
	void *memory = calloc(1, size);
	need(memory, "calloc");
	return memory;
}

void disk_seed(unsigned seed)
{
	/* Spread out, or neighbouring seeds would start with the same numbers. */
	unsigned long long spread = (seed + 1ULL) * 0x9e3779b97f4a7c15ULL >> 16;
	for (size_t i = 0; i < 3; i++)
		random_state[i] = (unsigned short)(spread >> 16 * i);
}

static unsigned random_below(unsigned limit)
{
	return (unsigned)(erand48(random_state) * limit);
}

static void resize(struct disk_file *file, size_t size)
{
	if (size > file->size) {
		char *larger = realloc(file->synced, size);
		need(larger, "realloc");
		memset(larger + file->size, 0, size - file->size);
		file->synced = larger;
	}
	file->size = size;
}

static struct disk_file *new_file(void)
{
	struct disk_file *file = zeroed(sizeof(*file));
	file->changes_end = &file->changes;
	file->next = files;
	return files = file;
}

/* An empty file counts as not yet there: the daemon makes jobs.db itself, and syncs nothing. */
static struct disk_file *load(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0 || status.st_size == 0)
		return NULL;
	struct disk_file *file = new_file();
	resize(file, (size_t)status.st_size);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	need(fd >= 0 && read(fd, file->synced, file->size) == status.st_size, path);
	close(fd);
	return file;
}

static void give_meaning(struct name *name, struct disk_file *file)
{
	struct meaning *meaning = zeroed(sizeof(*meaning));
	*meaning = (struct meaning){ name->meaning, file };
	name->meaning = meaning;
}

static struct name *find_name(const char *path)
{
	for (struct name *name = names; name; name = name->next)
		if (strcmp(name->path, path) == 0)
			return name;
	struct name *name = zeroed(sizeof(*name));
	*name = (struct name){ .next = names, .path = strdup(path) };
	need(name->path, "strdup");
	give_meaning(name, load(path));
	return names = name;
}

struct disk_file *disk_open(const char *path)
{
	struct name *name = find_name(path);
	if (!name->meaning->file)
		give_meaning(name, new_file());
	return name->meaning->file;
}

void disk_unlink(const char *path)
{
	struct name *name = find_name(path);
	if (name->meaning->file)
		give_meaning(name, NULL);
}

static bool is_in(const char *path, const char *directory)
{
	size_t length = strlen(directory);
	return strncmp(path, directory, length) == 0 && strrchr(path, '/') == path + length;
}

void disk_sync_directory(const char *path)
{
	for (struct name *name = names; name; name = name->next)
		while (is_in(name->path, path) && name->meaning->earlier) {
			struct meaning *forgotten = name->meaning->earlier;
			name->meaning->earlier = forgotten->earlier;
			free(forgotten);
		}
}

static struct change *add_change(struct disk_file *file, size_t offset, size_t size)
{
	struct change *change = zeroed(sizeof(*change) + size);
	change->offset = offset;
	change->size = size;
	*file->changes_end = change;
	file->changes_end = &change->next;
	return change;
}

void disk_write(struct disk_file *file, size_t offset, const void *bytes, size_t size)
{
	memcpy(add_change(file, offset, size)->bytes, bytes, size);
}

void disk_truncate(struct disk_file *file, size_t size)
{
	add_change(file, size, 0)->truncates = true;
}

/* A torn write has made the file longer, but only some of its sectors have arrived. */
static void apply_write(struct disk_file *file, const struct change *change, bool torn)
{
	size_t end = change->offset + change->size;
	if (end > file->size)
		resize(file, end);
	for (size_t at = change->offset, next; at < end; at = next) {
		next = at - at % SECTOR + SECTOR;
		if (!torn || random_below(2))
			memcpy(file->synced + at, change->bytes + (at - change->offset),
			       (next < end ? next : end) - at);
	}
}

/* With TORN, each change has an outcome of its own. */
static void apply_outcome(struct disk_file *file, enum outcome of_all)
{
	while (file->changes) {
		struct change *change = file->changes;
		enum outcome outcome = of_all == TORN ? random_below(OUTCOMES) : of_all;
		if (outcome != DROPPED && change->truncates)
			resize(file, change->offset);
		else if (outcome != DROPPED)
			apply_write(file, change, outcome == TORN);
		file->changes = change->next;
		free(change);
	}
	file->changes_end = &file->changes;
}

void disk_sync(struct disk_file *file)
{
	apply_outcome(file, KEPT);
}

void disk_fail_sync(struct disk_file *file)
{
	apply_outcome(file, random_below(OUTCOMES));
}

static struct disk_file *pick_meaning(const struct name *name)
{
	const struct meaning *picked = name->meaning;
	unsigned seen = 1;
	for (const struct meaning *other = picked->earlier; other; other = other->earlier)
		if (random_below(++seen) == 0)
			picked = other;
	return picked->file;
}

/* As a new file, so that the daemon's other threads read nothing odd in their last moments. */
static void replace(const char *path, const struct disk_file *file)
{
	need(syscall(SYS_unlinkat, AT_FDCWD, path, 0) == 0 || errno == ENOENT, path);
	if (!file)
		return;
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	need(fd >= 0, path);
	need(file->size == 0 || write(fd, file->synced, file->size) == (ssize_t)file->size, path);
	close(fd);
}

void disk_lose_power(void)
{
	for (struct disk_file *file = files; file; file = file->next)
		apply_outcome(file, random_below(OUTCOMES));
	for (struct name *name = names; name; name = name->next)
		replace(name->path, pick_meaning(name));
}
