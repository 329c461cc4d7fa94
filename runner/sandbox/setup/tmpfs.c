/* tmpfs.c - the memory file systems behind a sandbox's own files (see rootfs.h). */
#include "runner/sandbox/setup/rootfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "runner/sandbox/common/ca_files.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/init/ca_stores.h"
#include "runner/sandbox/setup/bind_mount.h"

#define SCRATCH "scratch"
#define EMPTY_FILE "blank"

/* An inode costs the kernel about 1 KiB that tmpfs doesn't count, so their number is capped too:
 * one for each page that fits, and enough for the sandbox's own directories. */
#define BYTES_PER_INODE (4 * KIB)
#define SPARE_INODES 1024

static int mount_scratch(uint64_t bytes)
{
	char options[96]; /* to tmpfs, a size of 0 means no limit */
	(void)snprintf(options, sizeof(options), "mode=0755,size=%" PRIu64 ",nr_inodes=%" PRIu64,
	               MAX(bytes, 1), bytes / BYTES_PER_INODE + SPARE_INODES);
	if (mkdir(SCRATCH, 0755) < 0)
		return -1;
	return mount("scratch", SCRATCH, "tmpfs", MS_NOSUID | MS_NODEV, options);
}

/* Opens the directory before the root becomes a mount of its own, which is made read-only. */
static int create_ca_stores(int *out_fd)
{
	static const char path[] = TMPFS_NEW_ROOT CA_STORES_PATH;
	*out_fd = mkdir(path, 0755) < 0 ? -1 : open(path, O_PATH | O_CLOEXEC);
	if (*out_fd < 0 || mknodat(*out_fd, CA_FILE_BUNDLE, S_IFREG | 0644, 0) < 0 ||
	    linkat(*out_fd, CA_FILE_BUNDLE, AT_FDCWD, TMPFS_NEW_ROOT CA_BUNDLE_PATH, 0) < 0)
		return -1;
	return ca_stores_link_to_host(*out_fd);
}

int tmpfs_enter(uint64_t scratch_bytes, int *out_ca_stores, struct error *err)
{
	if (mount("sandbox", STAGE_PATH, "tmpfs", MS_NOSUID | MS_NODEV, "mode=0755") < 0)
		return diagnose_setup(errno, "mount a tmpfs", err);
	if (chdir(STAGE_PATH) < 0 || mkdir(TMPFS_NEW_ROOT, 0755) < 0 ||
	    create_ca_stores(out_ca_stores) < 0 ||
	    mount(TMPFS_NEW_ROOT, TMPFS_NEW_ROOT, NULL, MS_BIND, NULL) < 0 ||
	    mkdir(TMPFS_EMPTY_DIRECTORY, 0555) < 0 || mknod(EMPTY_FILE, S_IFREG | 0444, 0) < 0)
		return error_set(err, errno, "make the sandbox's root");
	if (mount_scratch(scratch_bytes) < 0)
		return error_set(err, errno, "make the sandbox's scratch");
	return 0;
}

static int stage_scratch(struct mount_entry *entry, struct error *err)
{
	char path[] = SCRATCH "/XXXXXX";
	bool shared = strcmp(entry->target, "/tmp") == 0 || strcmp(entry->target, "/dev/shm") == 0;
	if (mkdtemp(path) && chmod(path, shared ? 01777 : entry->mode ?: 0755) == 0)
		entry->tree = bind_open(AT_FDCWD, path, 0);
	return entry->tree < 0 ? error_set(err, errno, "make scratch for '%s'", entry->name) : 0;
}

static int stage_directory(struct mount_entry *entry, struct error *err)
{
	char path[] = "XXXXXX";
	if (mkdtemp(path) && chmod(path, 0755) == 0)
		entry->tree = bind_open(AT_FDCWD, path, 0);
	return entry->tree < 0 ? error_set(err, errno, "make '%s'", entry->name) : 0;
}

static int stage_text(struct mount_entry *entry, struct error *err)
{
	char path[] = "XXXXXX";
	AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0 && fchmod(fd, 0644) == 0 &&
	    io_write_all(fd, entry->source, strlen(entry->source)) == 0)
		entry->tree = bind_open(AT_FDCWD, path, BIND_READ_ONLY);
	entry->is_file = true;
	return entry->tree < 0 ? error_set(err, errno, "write '%s'", entry->name) : 0;
}

/* The store is empty until init fills it. */
static int stage_ca_store(struct mount_entry *entry, int ca_stores, struct error *err)
{
	bool is_bundle = strcmp(entry->source, CA_BUNDLE_PATH) == 0;
	const char *name = is_bundle ? CA_FILE_BUNDLE : strrchr(entry->source, '/') + 1;
	AUTO_CLOSE int store = ca_stores_open(ca_stores, name);
	if (store >= 0)
		entry->tree = bind_open(store, "", BIND_READ_ONLY);
	entry->is_file = true;
	return entry->tree < 0 ? error_set(err, errno, "make '%s'", entry->name) : 0;
}

static int stage_ca_directory(struct mount_entry *entry, int ca_stores, struct error *err)
{
	entry->tree = bind_open(ca_stores, "", 0);
	return entry->tree < 0 ? error_set(err, errno, "make '%s'", entry->name) : 0;
}

static int copy_file(int to, int from)
{
	struct stat status;
	if (fstat(from, &status) < 0)
		return -1;
	for (ssize_t sent; (sent = sendfile(to, from, NULL, GIB)) != 0;)
		if (sent < 0)
			return -1;
	if (fchmod(to, (status.st_mode & ACCESSPERMS) | S_IRUSR) < 0)
		return -1;
	return futimens(to, (struct timespec[]){ status.st_atim, status.st_mtim });
}

/* Copies the source into scratch, whose size then limits the copy's. */
static int stage_copy(struct mount_entry *entry, struct error *err)
{
	char path[] = SCRATCH "/XXXXXX";
	AUTO_CLOSE int fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0 && copy_file(fd, entry->content) == 0)
		entry->tree = bind_open(AT_FDCWD, path, BIND_READ_ONLY);
	if (entry->tree < 0 && errno == ENOSPC)
		return error_msg(err, ENOSPC,
		                 "can't use '%s': its file system can't map owners, and a copy "
		                 "doesn't fit in scratch: make it readable by others, or raise "
		                 "limits.scratch in the policy",
		                 entry->source);
	return entry->tree < 0 ? error_set(err, errno, "copy '%s'", entry->source) : 0;
}

int tmpfs_create_entry(struct mount_entry *entry, int ca_stores, struct error *err)
{
	if (entry->kind == MOUNT_ENTRY_SCRATCH)
		return stage_scratch(entry, err);
	if (entry->kind == MOUNT_ENTRY_TMPFS && strcmp(entry->target, CA_STORES_PATH) == 0)
		return stage_ca_directory(entry, ca_stores, err);
	if (entry->kind == MOUNT_ENTRY_TMPFS)
		return stage_directory(entry, err);
	if (entry->kind == MOUNT_ENTRY_TEXT)
		return stage_text(entry, err);
	if (entry->kind == MOUNT_ENTRY_CA_BUNDLE)
		return stage_ca_store(entry, ca_stores, err);
	return entry->content >= 0 ? stage_copy(entry, err) : 0;
}

int tmpfs_mask(int mount_point)
{
	/* This may be the mount of a daemon that has hung, so it must not be asked. One that
	 * belongs to another user won't even tell its type. */
	struct statx status;
	bool is_file = statx(mount_point, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE,
	                     &status) == 0 &&
	               !S_ISDIR(status.stx_mode);
	AUTO_CLOSE int tree =
		bind_open(AT_FDCWD, is_file ? EMPTY_FILE : TMPFS_EMPTY_DIRECTORY, BIND_READ_ONLY);
	return tree < 0 ? -1 : bind_attach(tree, mount_point);
}
