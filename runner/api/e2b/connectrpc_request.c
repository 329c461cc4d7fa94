/* connectrpc_request.c - splits the bytes of a streamed request into its messages. */
#include <endian.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "runner/api/e2b/connectrpc.h"

struct connectrpc_reader {
	struct connectrpc_receiver receiver;
	struct buffer bytes; /* Starts at a frame's start. */
};

/* Passes one frame's message on. Returns the frame's size, or 0 if it isn't complete yet. */
static int read_frame(struct connectrpc_reader *reader, const char *bytes, size_t size,
                      struct error *err)
{
	struct connectrpc_frame_header header;
	if (size < sizeof(header))
		return 0;
	memcpy(&header, bytes, sizeof(header));
	size_t length = be32toh(header.length);
	if (header.flags != CONNECTRPC_FRAME_MESSAGE)
		return error_msg(err, EINVAL,
		                 "a frame has the flags %#x, where only plain messages are taken",
		                 header.flags);
	if (length > CONNECTRPC_MESSAGE_MAX)
		return error_msg(err, EMSGSIZE, "a message is larger than %s",
		                 size_format(CONNECTRPC_MESSAGE_MAX).text);
	if (size - sizeof(header) < length)
		return 0;
	AUTO_JSON json_t *message = NULL;
	int rc = http_call_parse_json(bytes + sizeof(header), length, &message, err)
	                 ?: reader->receiver.take(reader->receiver.context, message, err);
	return rc ?: (int)(sizeof(header) + length);
}

static int write_bytes(void *context, const void *bytes, size_t size, struct error *err)
{
	struct connectrpc_reader *reader = context;
	if (!buffer_append(&reader->bytes, bytes, size))
		return error_oom(err);
	size_t used = 0;
	int rc;
	while ((rc = read_frame(reader, reader->bytes.data + used, reader->bytes.size - used,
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
	return reader->receiver.finish(reader->receiver.context, err);
}

static void close_receiver(const struct connectrpc_receiver *receiver)
{
	if (receiver->close)
		receiver->close(receiver->context);
}

static void close_reader(void *context)
{
	struct connectrpc_reader *reader = context;
	close_receiver(&reader->receiver);
	buffer_free(&reader->bytes);
	free(reader);
}

int connectrpc_read_messages(struct http_call *call, const struct connectrpc_receiver *receiver,
                             struct error *err)
{
	struct connectrpc_reader *reader = calloc(1, sizeof(*reader));
	if (!reader) {
		close_receiver(receiver);
		return error_oom(err);
	}
	reader->receiver = *receiver;
	http_call_read_body(
		call, &(struct http_body_sink){ reader, write_bytes, finish_bytes, close_reader });
	const char *type = http_call_header(call, "Content-Type") ?: "";
	if (!text_starts_any_case(type, CONNECTRPC_CONTENT_TYPE))
		return error_msg(err, ENOTSUP,
		                 "Content-Type: only " CONNECTRPC_CONTENT_TYPE " is taken here");
	return 0;
}

struct single_message_request {
	struct http_call *call;
	http_handler *handle;
};

static int take_single(void *context, json_t *message, struct error *err)
{
	struct http_call *call = ((struct single_message_request *)context)->call;
	if (call->body)
		return error_msg(err, EINVAL, "the request has more than one message");
	call->body = json_incref(message);
	return 0;
}

static int finish_single(void *context, struct error *err)
{
	struct single_message_request *single = context;
	return single->call->body ? single->handle(single->call, err)
	                          : error_msg(err, EINVAL, "the request has no message");
}

int connectrpc_read_request(struct http_call *call, http_handler *handle, struct error *err)
{
	struct single_message_request *single = malloc(sizeof(*single));
	if (!single)
		return error_oom(err);
	*single = (struct single_message_request){ call, handle };
	return connectrpc_read_messages(
		call, &(struct connectrpc_receiver){ single, take_single, finish_single, free },
		err);
}
