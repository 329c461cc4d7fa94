#include "fs/base/wire.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/units.h"

enum {
	RECEIVE_BYTES = 65536
};

union fd_control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int) * WIRE_FDS_MAX)];
};

void wire_fds_close(struct wire_fds *fds)
{
	while (fds->count > 0)
		close_fd(&fds->fd[--fds->count]);
}

void wire_free(struct wire *wire)
{
	buffer_free(&wire->pending);
	wire_fds_close(&wire->fds);
}

static ssize_t send_some(int fd, const char *bytes, size_t size, const struct wire_fds *fds)
{
	struct iovec part = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	union fd_control control = { .space = { 0 } };
	if (fds && fds->count > 0) {
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		control.header.cmsg_len = CMSG_LEN(sizeof(int) * fds->count);
		memcpy(CMSG_DATA(&control.header), fds->fd, sizeof(int) * fds->count);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(sizeof(int) * fds->count);
	}
	return TEMP_FAILURE_RETRY(sendmsg(fd, &message, MSG_NOSIGNAL));
}

int wire_send(struct wire *wire, json_t *message, const struct wire_fds *fds, struct error *err)
{
	AUTO_FREE char *line = message ? json_dumps(message, JSON_COMPACT) : NULL;
	json_decref(message);
	if (!line)
		return error_oom(err);
	size_t size = strlen(line) + 1;
	if (size > WIRE_MESSAGE_MAX)
		return error_msg(err, EMSGSIZE, "the message is larger than the limit of %s",
		                 size_format(WIRE_MESSAGE_MAX).text);
	line[size - 1] = '\n';

	/* Descriptors travel with the last byte alone. The kernel ends a read after that byte,
	 * which is how the receiver knows whose they are. */
	size_t bare = fds ? size - 1 : size;
	for (size_t done = 0; done < size;) {
		bool attach = done == bare;
		ssize_t sent = send_some(wire->fd, line + done, attach ? 1 : bare - done,
		                         attach ? fds : NULL);
		if (sent < 0)
			return error_set(err, errno, "send a message");
		done += (size_t)sent;
	}
	return 0;
}

static void keep_fds(struct wire *wire, struct msghdr *message)
{
	struct cmsghdr *header = CMSG_FIRSTHDR(message);
	if (!header || header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS)
		return;
	wire_fds_close(&wire->fds);
	wire->fds.count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(wire->fds.fd, CMSG_DATA(header), sizeof(int) * wire->fds.count);
}

static int receive_some(struct wire *wire, int64_t deadline, struct error *err)
{
	struct buffer *pending = &wire->pending;
	if (!buffer_reserve(pending, RECEIVE_BYTES))
		return error_oom(err);
	struct pollfd wait = { .fd = wire->fd, .events = POLLIN };
	if (TEMP_FAILURE_RETRY(poll(&wait, 1, clock_poll_timeout(deadline))) == 0)
		return error_msg(err, ETIMEDOUT, "no message came in time");

	union fd_control control;
	struct iovec part = { pending->data + pending->size, RECEIVE_BYTES };
	struct msghdr message = {
		.msg_iov = &part,
		.msg_iovlen = 1,
		.msg_control = wire->accepts_fds ? &control : NULL,
		.msg_controllen = wire->accepts_fds ? sizeof(control) : 0,
	};
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(wire->fd, &message, MSG_CMSG_CLOEXEC));
	if (got == 0)
		return error_msg(err, ECONNRESET, "the connection was closed");
	if (got < 0)
		return error_set(err, errno, "receive a message");
	pending->size += (size_t)got;
	keep_fds(wire, &message);
	return 0;
}

static const char *line_end(const struct wire *wire, size_t from)
{
	const struct buffer *pending = &wire->pending;
	return from < pending->size ? memchr(pending->data + from, '\n', pending->size - from)
	                            : NULL;
}

bool wire_has_message(const struct wire *wire)
{
	return line_end(wire, 0) != NULL;
}

int wire_receive(struct wire *wire, int64_t deadline, json_t **out_message,
                 struct wire_fds *out_fds, struct error *err)
{
	const char *end;
	for (size_t searched = 0; !(end = line_end(wire, searched));) {
		searched = wire->pending.size;
		if (searched > WIRE_MESSAGE_MAX)
			return error_msg(err, EMSGSIZE, "a message is larger than the limit of %s",
			                 size_format(WIRE_MESSAGE_MAX).text);
		int rc = receive_some(wire, deadline, err);
		if (rc < 0)
			return rc;
	}

	size_t size = (size_t)(end - wire->pending.data) + 1;
	AUTO_JSON json_t *message = json_loadb(wire->pending.data, size, 0, NULL);
	buffer_consume(&wire->pending, size);
	if (!json_is_object(message))
		return error_msg(err, EBADMSG, "a message is not a JSON object");

	struct wire_fds fds = { 0 };
	if (wire->pending.size == 0) {
		fds = wire->fds;
		wire->fds.count = 0;
	}
	if (out_fds)
		*out_fds = fds;
	else
		wire_fds_close(&fds);
	*out_message = TAKE(message);
	return 0;
}

json_t *wire_from_bytes(const char *bytes)
{
	AUTO_BUFFER struct buffer text = { 0 };
	for (const unsigned char *c = (const unsigned char *)bytes; *c; c++) {
		if (*c < 0x80)
			buffer_append(&text, c, 1);
		else
			buffer_append(&text, (uint8_t[]){ 0xc0 | *c >> 6, 0x80 | (*c & 0x3f) }, 2);
	}
	return text.failed ? NULL : json_string_nocheck(buffer_text(&text));
}

char *wire_to_bytes(const json_t *value)
{
	const unsigned char *c = (const unsigned char *)json_string_value(value);
	if (!c)
		return NULL;
	AUTO_BUFFER struct buffer bytes = { 0 };
	for (; *c; c++) {
		uint8_t byte = *c;
		if (byte > 0xc3)
			return NULL;
		if (byte >= 0x80) /* jansson has checked that a second byte follows */
			byte = (uint8_t)(byte << 6 | (*++c & 0x3f));
		buffer_append(&bytes, &byte, 1);
	}
	return buffer_take(&bytes);
}

json_t *wire_from_vector(const char *const *vector)
{
	AUTO_JSON json_t *array = json_array();
	for (; vector && *vector; vector++)
		if (json_array_append_new(array, wire_from_bytes(*vector)) < 0)
			return NULL;
	return TAKE(array);
}

char **wire_to_vector(const json_t *array)
{
	size_t count = json_array_size(array);
	char **vector = json_is_array(array) ? calloc(count + 1, sizeof(char *)) : NULL;
	for (size_t i = 0; vector && i < count; i++) {
		vector[i] = wire_to_bytes(json_array_get(array, i));
		if (!vector[i]) {
			wire_vector_free(vector);
			return NULL;
		}
	}
	return vector;
}

void wire_vector_free(char **vector)
{
	for (char **item = vector; item && *item; item++)
		free(*item);
	free(vector);
}

json_t *wire_from_error(const struct error *err)
{
	return json_pack("{s:i, s:o}", "code", err->code, "text", wire_from_bytes(err->text));
}

int wire_to_error(const json_t *value, struct error *err)
{
	json_int_t code = json_get_integer(value, "code");
	AUTO_FREE char *text = wire_to_bytes(json_object_get(value, "text"));
	if (!text || code <= 0 || code > 4095)
		return error_msg(err, EBADMSG, "a failure was reported in a malformed message");
	return error_msg(err, (int)code, "%s", text);
}
