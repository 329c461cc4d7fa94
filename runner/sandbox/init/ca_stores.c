#include "runner/sandbox/init/ca_stores.h"

#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "runner/sandbox/common/ca_files.h"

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
	return 0;
}
