/* From the bytes of a streamed request to its messages. */
#include <endian.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "runner/api/e2b/connectrpc.h"

struct connectrpc_reader {
	struct connectrpc_receiver intake;
	struct buffer bytes; /* from the start of a frame */
};

/* Gives the size of the frame that it has taken, or 0 if that isn't whole yet. */
static int take_frame(struct connectrpc_reader *reader, const char *bytes, size_t size,
                      struct error *err)
{
	struct connectrpc_frame_header head;
	if (size < sizeof(head))
		return 0;
	memcpy(&head, bytes, sizeof(head));
	size_t length = be32toh(head.length);
	if (head.flags != CONNECTRPC_FRAME_MESSAGE)
		return error_msg(err, EINVAL,
		                 "a frame has the flags %#x, where only plain messages are taken",
		                 head.flags);
	if (length > CONNECTRPC_MESSAGE_MAX)
		return error_msg(err, EMSGSIZE, "a message is larger than %s",
		                 size_format(CONNECTRPC_MESSAGE_MAX).text);
	if (size - sizeof(head) < length)
		return 0;
	AUTO_JSON json_t *message = NULL;
	int rc = http_call_parse_json(bytes + sizeof(head), length, &message, err)
	                 ?: reader->intake.take(reader->intake.context, message, err);
	return rc ?: (int)(sizeof(head) + length);
}

static int write_bytes(void *context, const void *bytes, size_t size, struct error *err)
{
	struct connectrpc_reader *reader = context;
	if (!buffer_append(&reader->bytes, bytes, size))
		return error_oom(err);
	size_t used = 0;
	int rc;
	while ((rc = take_frame(reader, reader->bytes.data + used, reader->bytes.size - used,
	                        err)) > 0)
		used += (size_t)rc;
	if (used > 0)
		buffer_consume(&reader->bytes, used);
	return rc;
}

static int finish_bytes(void *context, struct error *err)
{
	struct connectrpc_reader *reader = context;
	if (reader->bytes.size > 0)
		return error_msg(err, EINVAL, "the request ends in the middle of a frame");
	return reader->intake.finish(reader->intake.context, err);
}

static void close_intake(const struct connectrpc_receiver *intake)
{
	if (intake->close)
		intake->close(intake->context);
}

static void close_reader(void *context)
{
	struct connectrpc_reader *reader = context;
	close_intake(&reader->intake);
	buffer_free(&reader->bytes);
	free(reader);
}

int connectrpc_read_messages(struct http_call *call, const struct connectrpc_receiver *intake,
                             struct error *err)
{
	struct connectrpc_reader *reader = calloc(1, sizeof(*reader));
	if (!reader) {
		close_intake(intake);
		return error_oom(err);
	}
	reader->intake = *intake;
	http_call_read_body(
		call, &(struct http_body_sink){ reader, write_bytes, finish_bytes, close_reader });
	const char *type = http_call_header(call, "Content-Type") ?: "";
	if (!text_starts_any_case(type, CONNECTRPC_CONTENT_TYPE))
		return error_msg(err, ENOTSUP,
		                 "Content-Type: only " CONNECTRPC_CONTENT_TYPE " is taken here");
	return 0;
}

struct single {
	struct http_call *call;
	http_handler *handle;
};

static int take_single(void *context, json_t *message, struct error *err)
{
	struct http_call *call = ((struct single *)context)->call;
	if (call->body)
		return error_msg(err, EINVAL, "the request has more than one message");
	call->body = json_incref(message);
	return 0;
}

static int finish_single(void *context, struct error *err)
{
	struct single *single = context;
	return single->call->body ? single->handle(single->call, err)
	                          : error_msg(err, EINVAL, "the request has no message");
}

int connectrpc_read_request(struct http_call *call, http_handler *handle, struct error *err)
{
	struct single *single = malloc(sizeof(*single));
	if (!single)
		return error_oom(err);
	*single = (struct single){ call, handle };
	return connectrpc_read_messages(
		call, &(struct connectrpc_receiver){ single, take_single, finish_single, free },
		err);
}
