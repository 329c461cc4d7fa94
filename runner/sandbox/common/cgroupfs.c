#include "runner/sandbox/common/cgroupfs.h"

#include <ctype.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <string.h>
#include <sys/statfs.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/path.h"
#include "runner/sandbox/common/mountinfo.h"

#define FILE_BYTES_MAX (64 * KIB)

/* In the order of the bits of enum cgroup_controller. */
static const char *const names[] = { "memory", "pids", "cpu", "cpuacct" };

static unsigned parse_controllers(const char *list)
{
	unsigned found = 0;
	for (size_t size; *list; list += size + (list[size] != '\0')) {
		size = strcspn(list, ", \n");
		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			if (size == strlen(names[i]) && strncmp(list, names[i], size) == 0)
				found |= 1U << i;
	}
	return found;
}

const char *cgroupfs_names(struct buffer *out, unsigned controllers, const char *prefix,
                           const char *separator)
{
	const char *before = "";
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (controllers >> i & 1) {
			buffer_printf(out, "%s%s%s", before, prefix, names[i]);
			before = separator;
		}
	}
	return buffer_text(out);
}

/* Checks the file system's type with statfs(), since another mount may cover this one. */
static bool find_in_mount(const struct mount_record *mount, const char *cgroup,
                          struct cgroup_hierarchy *hierarchy)
{
	bool v2 = hierarchy->version == 2;
	if (strcmp(mount->type, v2 ? "cgroup2" : "cgroup") != 0 ||
	    (!v2 && parse_controllers(mount->options) != hierarchy->controllers) ||
	    !path_within(cgroup, mount->root) || strstr(cgroup, "/.."))
		return false;
	const char *below = cgroup + (strcmp(mount->root, "/") == 0 ? 0 : strlen(mount->root));
	hierarchy->mount_point_length = strlen(mount->point);
	int size = snprintf(hierarchy->path, sizeof(hierarchy->path), "%s%s", mount->point,
	                    strcmp(below, "/") == 0 ? "" : below);
	struct statfs found;
	return size < (int)sizeof(hierarchy->path) && statfs(hierarchy->path, &found) == 0 &&
	       found.f_type == (v2 ? CGROUP2_SUPER_MAGIC : CGROUP_SUPER_MAGIC);
}

/* Parses a line of /proc/self/cgroup: id:controllers:path. */
static bool locate_line(char *line, const struct mountinfo *mounts,
                        struct cgroup_hierarchy *hierarchy)
{
	const char *id = strsep(&line, ":"), *list = strsep(&line, ":");
	if (!line)
		return false;
	hierarchy->version = strcmp(id, "0") == 0 ? 2 : 1;
	hierarchy->controllers = parse_controllers(list);
	(void)snprintf(hierarchy->list.text, sizeof(hierarchy->list.text), "%s", list);
	if (hierarchy->version == 1 && !hierarchy->controllers)
		return false;
	MOUNTINFO_EACH (mount, mounts)
		if (find_in_mount(mount, line, hierarchy))
			return true;
	return false;
}

size_t cgroupfs_locate(struct cgroup_hierarchy hierarchies[HIERARCHIES_MAX])
{
	AUTO_MOUNTINFO struct mountinfo mounts = { 0 };
	AUTO_BUFFER struct buffer own = { 0 };
	if (io_read_file(AT_FDCWD, "/proc/self/cgroup", FILE_BYTES_MAX, &own, NULL) < 0 ||
	    mountinfo_read(&mounts, NULL) < 0)
		return 0;
	size_t count = 0;
	for (char *rest = own.data; rest && count < HIERARCHIES_MAX;)
		count += locate_line(strsep(&rest, "\n"), &mounts, &hierarchies[count]);
	return count;
}

bool cgroupfs_move_to_parent(struct cgroup_hierarchy *hierarchy)
{
	char *slash = strrchr(hierarchy->path + hierarchy->mount_point_length, '/');
	if (slash)
		*slash = '\0';
	return slash != NULL;
}

unsigned cgroupfs_controllers(int dir, const char *file)
{
	AUTO_BUFFER struct buffer list = { 0 };
	if (io_read_file(dir, file, FILE_BYTES_MAX, &list, NULL) < 0)
		return 0;
	return parse_controllers(buffer_text(&list));
}

int cgroupfs_read(int dir, const char *file, const char *key, uint64_t *out_value)
{
	AUTO_CLOSE int fd = openat(dir, file, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	struct cgroupfs_text text = cgroupfs_load(fd);
	return cgroupfs_find(&text, key, out_value);
}

struct cgroupfs_text cgroupfs_load(int fd)
{
	struct cgroupfs_text file = { .text = "\n" };
	if (pread(fd, file.text + 1, sizeof(file.text) - 2, 0) < 0)
		file.code = errno;
	return file;
}

int cgroupfs_find(const struct cgroupfs_text *file, const char *key, uint64_t *out_value)
{
	if (file->code)
		return -file->code;
	char label[32];
	(void)snprintf(label, sizeof(label), "\n%s%s", key ?: "", key ? " " : "");
	const char *line = strstr(file->text, label);
	if (!line || !isdigit((unsigned char)line[strlen(label)]))
		return -ENODATA;
	*out_value = strtoull(line + strlen(label), NULL, 10);
	return 0;
}

int cgroupfs_write(int dir, const char *file, const char *format, ...)
{
	char text[64];
	va_list arguments;
	va_start(arguments, format);
	(void)vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	AUTO_CLOSE int fd = openat(dir, file, O_WRONLY | O_CLOEXEC);
	return fd < 0 ? -errno : io_write_all(fd, text, strlen(text));
}
