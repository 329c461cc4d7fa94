#include "fs/base/frame.h"

#include <string.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/units.h"

static int fail(int code, struct error *err)
{
	if (code == EPIPE || code == ECONNRESET)
		return error_msg(err, ECONNRESET, "the other process has ended");
	return error_set(err, code, "talk to another process");
}

static int send_all(int socket, const void *bytes, size_t size, struct error *err)
{
	for (struct iovec rest = { (void *)bytes, size }; rest.iov_len > 0;) {
		struct msghdr message = { .msg_iov = &rest, .msg_iovlen = 1 };
		ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
		if (sent < 0)
			return fail(errno, err);
		rest = (struct iovec){ (char *)rest.iov_base + sent, rest.iov_len - (size_t)sent };
	}
	return 0;
}

static int read_all(int fd, void *out, size_t size, struct error *err)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(read(fd, (char *)out + done, size - done));
		if (got <= 0)
			return fail(got < 0 ? errno : ECONNRESET, err);
		done += (size_t)got;
	}
	return 0;
}

int frame_send(int socket, const void *bytes, size_t size, struct error *err)
{
	int rc = send_all(socket, &(uint64_t){ size }, sizeof(uint64_t), err);
	return rc ?: send_all(socket, bytes, size, err);
}

int frame_receive(int fd, size_t limit, struct buffer *out, struct error *err)
{
	uint64_t size = 0;
	buffer_free(out);
	int rc = read_all(fd, &size, sizeof(size), err);
	if (rc < 0)
		return rc;
	if (size > limit)
		return error_msg(err, EFBIG, "it is larger than the limit of %s",
		                 size_format(limit).text);
	if (!buffer_reserve(out, size + 1))
		return error_oom(err);
	rc = read_all(fd, out->data, size, err);
	out->size = rc < 0 ? 0 : size;
	out->data[out->size] = '\0';
	return rc;
}

int frame_send_json(int socket, json_t *value, struct error *err)
{
	AUTO_FREE char *text = value ? json_dumps(value, JSON_COMPACT) : NULL;
	json_decref(value);
	return text ? frame_send(socket, text, strlen(text), err) : error_oom(err);
}

int frame_receive_json(int fd, size_t limit, json_t **out_value, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	int rc = frame_receive(fd, limit, &text, err);
	if (rc < 0)
		return rc;
	json_t *value = json_loadb(text.data, text.size, 0, NULL);
	if (!value)
		return error_msg(err, EBADMSG, "another process sent a message that isn't JSON");
	*out_value = value;
	return 0;
}
