#include "tools/helpers/unpacker/spool.h"

#include <fcntl.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"

static int open_unnamed(const char *directory)
{
	int fd = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	AUTO_BUFFER struct buffer path = { 0 };
	if (fd >= 0 || errno != EOPNOTSUPP || !buffer_printf(&path, "%s/jobfs-XXXXXX", directory))
		return fd;
	fd = mkostemp(path.data, O_CLOEXEC);
	if (fd >= 0)
		unlink(path.data);
	return fd;
}

struct spool_file spool_open(const char *directory)
{
	int fd = open_unnamed(directory);
	return (struct spool_file){ { fd }, directory, fd < 0 ? errno : 0 };
}

int spool_append(struct spool_file *spool, const void *bytes, size_t size, struct error *err)
{
	int code = spool->open_errno ?: -io_write_all(spool->range.fd, bytes, size);
	if (code)
		return error_msg(err, code,
		                 "can't keep a temporary copy in '%s' (%s): "
		                 "set TMPDIR to a directory with room for it",
		                 spool->directory, strerror(code));
	spool->range.size += size;
	return 0;
}

void spool_close(struct spool_file *spool)
{
	close_fd(&spool->range.fd);
}
