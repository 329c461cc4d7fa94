/* gunzip.c - decompresses a gzip request body as it arrives. */
#define ZLIB_CONST
#include <zlib.h>

#include "runner/api/http/call.h"

#define BLOCK (64 * KIB)

enum {
	GZIP_WINDOW = MAX_WBITS + 16
};

struct gunzip {
	struct http_body_sink plain;
	z_stream stream;
	bool is_complete; /* The input so far ends between two gzip members. */
	unsigned char block[BLOCK];
};

static int write_bytes(void *context, const void *bytes, size_t size, struct error *err)
{
	struct gunzip *gunzip = context;
	z_stream *stream = &gunzip->stream;
	stream->next_in = bytes;
	stream->avail_in = (uInt)size;
	int rc = 0;
	while (rc == 0 &&
	       (stream->avail_in > 0 || (stream->avail_out == 0 && !gunzip->is_complete))) {
		stream->next_out = gunzip->block;
		stream->avail_out = sizeof(gunzip->block);
		int result = inflate(stream, Z_NO_FLUSH);
		if (result < 0 && result != Z_BUF_ERROR)
			return error_msg(err, EINVAL, "the body isn't gzip: %s",
			                 stream->msg ?: zError(result));
		gunzip->is_complete = result == Z_STREAM_END && inflateReset(stream) == Z_OK;
		rc = gunzip->plain.write(gunzip->plain.context, gunzip->block,
		                         sizeof(gunzip->block) - stream->avail_out, err);
	}
	return rc;
}

static int finish(void *context, struct error *err)
{
	struct gunzip *gunzip = context;
	return gunzip->is_complete ? gunzip->plain.finish(gunzip->plain.context, err)
	                           : error_msg(err, EINVAL, "the gzip body is cut short");
}

static void close_gunzip(void *context)
{
	struct gunzip *gunzip = context;
	gunzip->plain.close(gunzip->plain.context);
	inflateEnd(&gunzip->stream);
	free(gunzip);
}

int http_call_read_gzip(struct http_call *call, const struct http_body_sink *plain,
                        struct error *err)
{
	struct gunzip *gunzip = calloc(1, sizeof(*gunzip));
	if (!gunzip) {
		plain->close(plain->context);
		return error_oom(err);
	}
	gunzip->plain = *plain;
	http_call_read_body(call,
	                    &(struct http_body_sink){ gunzip, write_bytes, finish, close_gunzip });
	return inflateInit2(&gunzip->stream, GZIP_WINDOW) == Z_OK ? 0 : error_oom(err);
}
