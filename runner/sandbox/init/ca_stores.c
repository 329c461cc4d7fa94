#include "runner/sandbox/init/ca_stores.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "runner/sandbox/common/ca_files.h"

/* Opening an image's file for writing copies all of it, and init serves nothing meanwhile. Debian's
 * bundle has about 200 KiB. */
#define SYSTEM_BUNDLE_BYTES_MAX (4 * MIB)

int ca_stores_link_to_host(int directory)
{
	static const struct ca_link links[] = { CA_LINKS };
	for (const struct ca_link *link = links; link < links + ARRAY_SIZE(links); link++)
		if (link->host_path &&
		    symlinkat(link->host_path, directory, strrchr(link->target, '/') + 1) < 0)
			return -1;
	return 0;
}

int ca_stores_open(int directory, const char *name)
{
	int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
	int fd = openat(directory, name, flags, 0644);
	if (fd < 0 && errno == ELOOP && unlinkat(directory, name, 0) == 0)
		return openat(directory, name, flags, 0644);
	return fd;
}

/* The job may have put a link on the way. */
static int open_in_job(const char *path, uint64_t flags)
{
	struct open_how how = { .flags = flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

/* The bundle is root's, and init is the job's user. The job may swap in a FIFO at any time. */
static int open_system_bundle(void)
{
	struct stat status;
	AUTO_CLOSE int path = open_in_job(SYSTEM_BUNDLE_PATH, O_PATH);
	if (path < 0 || fstat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
	    (uint64_t)status.st_size > SYSTEM_BUNDLE_BYTES_MAX)
		return -1;
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct usual[_LINUX_CAPABILITY_U32S_3];
	if (syscall(SYS_capget, &header, usual) < 0)
		return -1;
	struct __user_cap_data_struct raised[] = { usual[0], usual[1] };
	raised[0].effective |= usual[0].permitted & CAP_TO_MASK(CAP_DAC_OVERRIDE);
	if (syscall(SYS_capset, &header, raised) < 0)
		return -1;
	int bundle = open_in_job(SYSTEM_BUNDLE_PATH, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);
	if (syscall(SYS_capset, &header, usual) < 0)
		abort();
	return bundle;
}

/* The system's bundle is a file, not the link, in a root that an earlier job has rebuilt it in, and
 * in an image that started without network. A root that is full or read-only does without. */
static void append_to_system_bundle(int directory)
{
	AUTO_CLOSE int bundle = open_system_bundle();
	struct stat status;
	if (bundle < 0 || fstat(bundle, &status) < 0 || !S_ISREG(status.st_mode))
		return;
	char text[4096] = "\n";
	AUTO_CLOSE int ca = openat(directory, CA_FILE_ALONE, O_RDONLY | O_CLOEXEC);
	ssize_t size = ca < 0 ? -1 : read(ca, text + 1, sizeof(text) - 1);
	if (size > 0 && io_write_all(bundle, text, (size_t)size + 1) < 0)
		IGNORE_RESULT(ftruncate(bundle, status.st_size));
}

/* Leaves alone a home that is kept or another user's, and one that has a database already. */
static void link_nss_modules(void)
{
	AUTO_CLOSE int home = open_in_job(HOME_PATH, O_RDONLY | O_DIRECTORY);
	struct statfs mount;
	struct stat status;
	if (home < 0 || fstatfs(home, &mount) < 0 || mount.f_type != TMPFS_MAGIC ||
	    fstat(home, &status) < 0 || status.st_uid != getuid() ||
	    mkdirat(home, ".pki", 0700) < 0)
		return;
	AUTO_CLOSE int pki = open_in_job(HOME_PATH "/.pki", O_RDONLY | O_DIRECTORY);
	if (pki < 0 || mkdirat(pki, "nssdb", 0700) < 0)
		return;
	AUTO_CLOSE int database = open_in_job(HOME_PATH "/.pki/nssdb", O_RDONLY | O_DIRECTORY);
	if (database >= 0)
		IGNORE_RESULT(
			symlinkat(CA_FILE(CA_FILE_NSS_MODULES), database, CA_FILE_NSS_MODULES));
}

int ca_stores_fill(int directory, int file, struct error *err)
{
	struct ca_file_header header;
	for (off_t at = 0; pread(file, &header, sizeof(header), at) == sizeof(header);) {
		at += (off_t)sizeof(header);
		AUTO_CLOSE int store = ca_stores_open(directory, header.name);
		if (store < 0)
			return error_set(err, errno, "write " CA_FILE("%s"), header.name);
		if (sendfile(store, file, &at, header.size) != (ssize_t)header.size)
			return error_msg(err, ENOMEM,
			                 "the job has no memory left for " CA_FILE("%s"),
			                 header.name);
	}
	if (unlinkat(directory, CA_FILE_SYSTEM, 0) < 0 ||
	    symlinkat(CA_FILE_BUNDLE, directory, CA_FILE_SYSTEM) < 0)
		return error_set(err, errno, "write " CA_FILE(CA_FILE_SYSTEM));
	append_to_system_bundle(directory);
	link_nss_modules();
	return 0;
}
