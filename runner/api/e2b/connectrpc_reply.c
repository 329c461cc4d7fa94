/* connectrpc_reply.c - writes a reply as the Connect protocol's frames. */
#include <endian.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/units.h"
#include "runner/api/e2b/connectrpc.h"
#include "runner/api/e2b/internal.h"

#define BLOCK (64 * KIB)

/* Below the minute after which proxies commonly give up on a silent connection. */
#define KEEPALIVE_INTERVAL_MAX (50 * SECOND)

/* The protocol allows ten digits. */
#define TIMEOUT_MILLISECONDS_MAX UINT64_C(9999999999)

struct connectrpc_writer {
	struct http_call *call;
	struct connectrpc_stream stream;
	int64_t deadline, keepalive_interval;
	int64_t keepalive_at; /* NEVER until the first message */
	struct buffer frames;
	size_t sent; /* The bytes of `frames` that are sent already. */
	bool has_ended;
};

static void append_text_frame(struct buffer *frames, uint8_t flags, const char *text)
{
	struct connectrpc_frame_header header = { flags, htobe32((uint32_t)strlen(text)) };
	buffer_append(frames, &header, sizeof(header));
	buffer_append(frames, text, strlen(text));
}

static void append_json_frame(struct buffer *frames, uint8_t flags, json_t *consumed)
{
	AUTO_JSON json_t *value = consumed;
	AUTO_FREE char *text = json_dumps(value, JSON_COMPACT);
	frames->failed |= !text;
	append_text_frame(frames, flags, text ?: "");
}

void connectrpc_append_frame(struct buffer *frames, json_t *message)
{
	append_json_frame(frames, CONNECTRPC_FRAME_MESSAGE, message);
}

int connectrpc_reply_frames(struct http_call *call, json_t *message, json_t *end, struct error *err)
{
	AUTO_BUFFER struct buffer frames = { 0 };
	if (message)
		connectrpc_append_frame(&frames, message);
	append_json_frame(&frames, CONNECTRPC_FRAME_END, end);
	return frames.failed ? error_oom(err)
	                     : http_call_reply_bytes(call, 200, CONNECTRPC_CONTENT_TYPE,
	                                             frames.data, frames.size, err);
}

int connectrpc_timeout(const struct http_call *call, int64_t *out_timeout, struct error *err)
{
	const char *text = http_call_header(call, "Connect-Timeout-Ms");
	uint64_t count = 0;
	if (text && (count_parse(text, &count, NULL) < 0 || count > TIMEOUT_MILLISECONDS_MAX))
		return error_msg(err, EINVAL,
		                 "Connect-Timeout-Ms: must be a whole number of up to 10 digits");
	*out_timeout = (int64_t)count * MILLISECOND;
	return 0;
}

static int64_t keepalive_interval_of(const struct http_call *call)
{
	uint64_t seconds = 0;
	const char *text = http_call_header(call, "Keepalive-Ping-Interval") ?: "";
	bool is_shorter = count_parse(text, &seconds, NULL) == 0 && seconds > 0 &&
	                  seconds < KEEPALIVE_INTERVAL_MAX / SECOND;
	return is_shorter ? (int64_t)seconds * SECOND : KEEPALIVE_INTERVAL_MAX;
}

/* Waits until there are frames to send, and returns the result of `take`. */
static int wait_for_frames(struct connectrpc_writer *writer, struct error *err)
{
	const struct connectrpc_stream *stream = &writer->stream;
	for (;;) {
		if (clock_steady() >= writer->deadline)
			return error_msg(err, ETIMEDOUT, "the call's timeout has passed");
		int rc = stream->take(stream->context, &writer->frames, err);
		if (rc > 0 && writer->frames.size == 0 && clock_steady() >= writer->keepalive_at)
			append_text_frame(&writer->frames, CONNECTRPC_FRAME_MESSAGE,
			                  stream->keepalive);
		if (rc <= 0 || writer->frames.size > 0 || writer->frames.failed)
			return rc;
		rc = http_call_poll(writer->call, &(struct pollfd){ stream->fd, POLLIN }, 1,
		                    MIN(writer->deadline, writer->keepalive_at), err);
		if (rc < 0)
			return rc;
	}
}

static int refill(struct connectrpc_writer *writer, struct error *err)
{
	buffer_free(&writer->frames);
	writer->sent = 0;
	int rc = wait_for_frames(writer, err);
	if (rc == -EPIPE)
		return rc;
	writer->keepalive_at = clock_steady() + writer->keepalive_interval;
	writer->has_ended = rc <= 0;
	if (writer->has_ended)
		append_json_frame(&writer->frames, CONNECTRPC_FRAME_END,
		                  rc < 0 ? e2b_stream_error(writer->call, err) : json_object());
	return writer->frames.failed ? error_oom(err) : 0;
}

static ssize_t read_frames(void *context, void *bytes, size_t size, struct error *err)
{
	struct connectrpc_writer *writer = context;
	int rc =
		writer->sent == writer->frames.size && !writer->has_ended ? refill(writer, err) : 0;
	if (rc < 0)
		return rc;
	size = MIN(size, writer->frames.size - writer->sent);
	memcpy(bytes, buffer_text(&writer->frames) + writer->sent, size);
	writer->sent += size;
	return (ssize_t)size;
}

static void close_writer(void *context)
{
	struct connectrpc_writer *writer = context;
	writer->stream.close(writer->stream.context);
	buffer_free(&writer->frames);
	free(writer);
}

int connectrpc_reply_stream(struct http_call *call, const struct connectrpc_stream *stream,
                            struct error *err)
{
	int64_t timeout = 0;
	int rc = connectrpc_timeout(call, &timeout, err);
	struct connectrpc_writer *writer = rc == 0 ? malloc(sizeof(*writer)) : NULL;
	if (!writer) {
		stream->close(stream->context);
		return rc ?: error_oom(err);
	}
	*writer = (struct connectrpc_writer){ call, *stream,
		                              timeout ? clock_steady() + timeout : NEVER,
		                              keepalive_interval_of(call), NEVER };
	struct http_body_source source = { writer, HTTP_SIZE_UNKNOWN, BLOCK, read_frames,
		                           close_writer };
	return http_call_reply_source(call, 200, CONNECTRPC_CONTENT_TYPE, &source, err);
}
