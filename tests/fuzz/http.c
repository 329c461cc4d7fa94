/* http.c - fuzz targets for the HTTP listener: the Range header and multipart forms.
 *
 * Both parsers take a call, so each input gets a libmicrohttpd connection on a pair of sockets.
 */
#include <sys/socket.h>

#include "runner/api/http/internal.h"
#include "tests/fuzz/targets.h"

/* A request with one header, and what to do with it. */
static struct fuzzed_request {
	const char *header, *value;
	void (*handle)(struct http_request_state *state, const char *data, size_t size);
	const char *data;
	size_t size;
} * current;

/* NOLINTNEXTLINE(readability-function-size): the parameters are the library's */
static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *bytes,
                                  size_t *size, void **context)
{
	const struct fuzzed_request *request = TAKE(current);
	REQUIRE(MHD_set_connection_value(connection, MHD_HEADER_KIND, request->header,
	                                 request->value) == MHD_YES);
	struct http_request_state state = { .mhd_connection = connection };
	request->handle(&state, request->data, request->size);
	buffer_free(&state.headers);
	return MHD_NO; /* closes the connection */
}

static void serve(struct fuzzed_request *request)
{
	static const char head[] = "POST / HTTP/1.1\r\nHost: test\r\n\r\n";
	static struct MHD_Daemon *server;
	if (!server)
		server = MHD_start_daemon(MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, on_request, NULL,
		                          MHD_OPTION_END);
	struct sockaddr_in peer = { .sin_family = AF_INET };
	REQUIRE(server && MHD_add_connection(server, fuzz_socket(head, strlen(head)),
	                                     (struct sockaddr *)&peer, sizeof(peer)) == MHD_YES);
	for (current = request; current;)
		REQUIRE(MHD_run(server) == MHD_YES);
}

static void check_ranges(struct http_request_state *state, const char *data, size_t size)
{
	static const uint64_t file_sizes[] = { 0, 1, 1000, INT64_MAX };
	for (size_t i = 0; i < ARRAY_SIZE(file_sizes); i++) {
		struct http_range part = { 0, file_sizes[i] };
		struct error err;
		int status = http_call_apply_range(&state->call, &part, &err);
		if (status == 206)
			REQUIRE(part.start < part.end && part.end <= file_sizes[i]);
		else
			REQUIRE(part.start == 0 && part.end == file_sizes[i]);
	}
}

/* A range lies within its file. The header is also read as a list of entity tags. */
void fuzz_range(const char *data, size_t size)
{
	AUTO_FREE char *header = fuzz_string(data, size);
	serve(&(struct fuzzed_request){ "Range", header, check_ranges });
	if (http_etag_matches(header, "\"tag\"", true))
		REQUIRE(strchr(header, '*') || strstr(header, "\"tag\""));
}

struct form_counts {
	size_t parts, bytes, closes;
};

static int open_part(void *context, const char *field, const char *filename, struct error *err)
{
	REQUIRE(field);
	((struct form_counts *)context)->parts++;
	return 0;
}

static int write_part(void *context, const void *bytes, size_t size, struct error *err)
{
	struct form_counts *counts = context;
	REQUIRE(counts->parts > 0 && size > 0);
	counts->bytes += size;
	return 0;
}

static int finish_form(void *context, struct error *err)
{
	return 0;
}

static void close_form(void *context)
{
	((struct form_counts *)context)->closes++;
}

static void check_form(struct http_request_state *state, const char *data, size_t size)
{
	struct form_counts counts = { 0 };
	struct http_body_sink parts = { &counts, write_part, finish_form, close_form };
	struct error err;
	REQUIRE(http_call_read_form(&state->call, &parts, open_part, &err) == 0);
	const struct http_body_sink *form = &state->sink;
	int rc = 0;
	for (size_t at = 0, piece = 1 + size % 97; rc == 0 && at < size; at += piece)
		rc = form->write(form->context, data + at, MIN(piece, size - at), &err);
	if (rc == 0)
		rc = form->finish(form->context, &err);
	form->close(form->context);
	REQUIRE((rc == 0 || rc == -EINVAL) && counts.closes == 1 && counts.bytes <= size);
}

/* No byte comes before its part is opened, and the sink is closed once. */
void fuzz_multipart(const char *data, size_t size)
{
	serve(&(struct fuzzed_request){ "Content-Type", "multipart/form-data; boundary=edge",
	                                check_form, data, size });
}
