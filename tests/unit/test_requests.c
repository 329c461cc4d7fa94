/* The proxy's handling of requests: fuzzed, and with peers that keep silent. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "runner/egress/internal.h"
#include "tests/unit/fuzz.h"
#include "tests/unit/unit.h"

#define HOST "Host: a.test\r\n"

static const struct destination tunnel = { "a.test", 443, true };

static const char *const requests[] = {
	"GET /a/b%41?x=1&y=%20 HTTP/1.1\r\n" HOST "Accept: */*\r\nEmpty:\r\n\r\n",
	"POST /up HTTP/1.1\r\n" HOST
	"Content-Length: 5\r\nExpect: 100-continue\r\n\r\nhelloGET / HTTP/1.1\r\n",
	"PUT /up HTTP/1.1\r\n" HOST
	"Transfer-Encoding: chunked\r\n\r\n3;x=y\r\nabc\r\n0\r\nLate: 1\r\n\r\n",
	"GET https://A.test:443?q HTTP/1.1\r\nHost: a.test.:443\r\nConnection: close, "
	"X-Hop\r\nX-Hop: 1\r\n\r\n",
	"GET /ws HTTP/1.1\r\n" HOST "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x01x",
	"POST /h2 HTTP/1.1\r\n" HOST
	"Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\nhi",
	"HEAD //old/\xc3\xa9?\xff HTTP/1.0\nBare: a\nEmpty:\n\n",
	"CONNECT [::1]:443 HTTP/1.1\r\n\r\n",
};

static const char *const responses[] = {
	"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nEmpty:\r\n\r\nhello",
	"HTTP/1.1 200\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\nLate: 1\r\n\r\n",
	"HTTP/1.0 404 Not Found\r\nFolded: a\r\n b\r\n\r\nto the end",
	"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n",
	"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n\x81\x01x",
};

static const char *const fragments[] = {
	"\r",
	"\n",
	"\r\n",
	"\r\n\r\n",
	" ",
	"\t",
	":",
	",",
	";",
	"/",
	"/..",
	"%2e",
	"%2F",
	"%",
	"?",
	"#",
	"@",
	"\\",
	"0",
	"-1",
	"ffffffffffffffff",
	"chunked",
	"Content-Length: 3\r\n",
	"Content_Length: 3\r\n",
	"Transfer-Encoding: chunked\r\n",
	"Transfer-Encoding: gzip\r\n",
	"Host: b.test\r\n",
	"Connection: Content-Length, Host\r\n",
	"Upgrade: websocket\r\n",
	"X-HTTP-Method: PUT\r\n",
};

static void mutate(const char *sample, struct buffer *out)
{
	buffer_append(out, sample, strlen(sample));
	for (size_t edits = fuzz_below(4); edits > 0; edits--) {
		size_t at = fuzz_below(out->size), kind = fuzz_below(4), span = fuzz_below(8);
		const char *fragment = fragments[fuzz_below(ARRAY_SIZE(fragments))];
		const char *line_end = memchr(out->data + at, '\n', out->size - at);
		if (kind == 0)
			out->data[at] = (char)fuzz_below(256);
		else if (kind == 1)
			buffer_splice(out, at, MIN(span, out->size - at), "", 0);
		else
			buffer_splice(out,
			              kind == 2 && line_end ? (size_t)(line_end + 1 - out->data)
			                                    : at,
			              0, fragment, strlen(fragment));
	}
}

/* In pieces of `step` bytes. Returns how many bytes belong to the message, or a failure. */
static ssize_t parse(struct http_message *message, enum http_message_kind kind,
                     const struct buffer *bytes, size_t step, struct buffer *body)
{
	http_message_begin(message, kind);
	size_t at = 0;
	while (at < bytes->size && message->stage != HTTP_MESSAGE_DONE) {
		struct error err;
		ssize_t used = http_message_feed(message, bytes->data + at,
		                                 MIN(step, bytes->size - at), body, &err);
		if (used < 0)
			return used;
		assert_true(used > 0);
		at += (size_t)used;
	}
	return (ssize_t)at;
}

static void expect(bool holds, const char *what, const struct buffer *bytes)
{
	if (!holds)
		fail_msg("%s:\n%s", what, buffer_text(bytes));
}

/* Knows nothing of the parser: this is how the plainest of servers would read what it is sent. */
static void check_one_plain_request(const struct buffer *sent, const struct proxy_request *request)
{
	AUTO_BUFFER struct buffer first = { 0 };
	buffer_printf(&first, "%s %s HTTP/1.1\r\nHost: a.test%s\r\n", request->method,
	              request->target.text, request->host_has_port ? ":443" : "");
	expect(strncmp(sent->data, first.data, first.size) == 0, "not what was judged", sent);
	expect(!strpbrk(request->target.text, " \t\r\n#"), "a loose target", sent);

	size_t length = 0, lengths = 0;
	const char *line = sent->data + first.size;
	for (; strncmp(line, "\r\n", 2) != 0; line = strchr(line, '\n') + 1) {
		size_t name = strcspn(line, ": \t\r\n"), size = strcspn(line, "\r\n");
		expect(name > 0 && line[name] == ':', "a loose name", sent);
		expect(strncmp(line + size, "\r\n", 2) == 0, "a loose line end", sent);
		expect(strncasecmp(line, "Host:", 5) != 0, "a second host", sent);
		expect(strncasecmp(line, "Transfer-Encoding:", 18) != 0, "a coding", sent);
		if (strncasecmp(line, "Content-Length:", 15) == 0) {
			length = strtoul(line + 15, NULL, 10);
			lengths++;
		}
	}
	expect(lengths <= 1 && line + 2 + length == sent->data + sent->size, "a wrong length",
	       sent);
	expect(length == request->body.size, "another body", sent);
}

static bool passes(const struct buffer *bytes, size_t step)
{
	struct error err;
	AUTO_REQUEST struct proxy_request request = { 0 };
	if (parse(&request.message, HTTP_MESSAGE_REQUEST, bytes, step, &request.body) < 0 ||
	    request.message.stage != HTTP_MESSAGE_DONE ||
	    request_parse_destination(&request, &tunnel, &err) < 0 ||
	    request_inspect(&request, &err) < 0)
		return false;
	request.body_buffered = true;
	AUTO_MASK struct mask mask = { 0 };
	AUTO_BUFFER struct buffer sent = { 0 };
	assert_succeeded(request_write(&request, NULL, &mask, &sent, &err), &err);
	check_one_plain_request(&sent, &request);
	return true;
}

static void what_goes_upstream_is_one_plain_request(void **state)
{
	size_t rounds = fuzz_rounds(40000), passed = 0;
	for (size_t round = 0; round < rounds; round++) {
		AUTO_BUFFER struct buffer bytes = { 0 };
		mutate(requests[round % ARRAY_SIZE(requests)], &bytes);
		passed += passes(&bytes, round % 3 ? SIZE_MAX : 1 + fuzz_below(9));
	}
	assert_in_range(passed, rounds / 5, rounds * 4 / 5);
}

static void a_response_keeps_its_lines_apart(void **state)
{
	size_t rounds = fuzz_rounds(40000), passed = 0;
	for (size_t round = 0; round < rounds; round++) {
		AUTO_BUFFER struct buffer bytes = { 0 };
		AUTO_BUFFER struct buffer body = { 0 };
		AUTO_HTTP_MESSAGE struct http_message response = { 0 };
		mutate(responses[round % ARRAY_SIZE(responses)], &bytes);
		enum http_message_kind kind =
			round % 7 ? HTTP_MESSAGE_RESPONSE : HTTP_MESSAGE_RESPONSE_TO_HEAD;
		if (parse(&response, kind, &bytes, 1 + fuzz_below(99), &body) < 0 ||
		    response.stage == HTTP_MESSAGE_IN_HEAD)
			continue;
		passed++;
		expect(!strpbrk(buffer_text(&response.start), "\r\n"), "a loose reason", &bytes);
		for (struct http_field field = { 0 }; http_message_next_field(&response, &field);)
			expect(*field.name && !strpbrk(field.name, ": \r\n") &&
			               !strpbrk(field.value, "\r\n"),
			       "a loose field", &bytes);
		if (response.framing == FRAMING_LENGTH && body.size > 0)
			expect((response.stage == HTTP_MESSAGE_DONE) ==
			               (body.size == response.length),
			       "a wrong length", &bytes);
	}
	assert_in_range(passed, rounds / 5, rounds * 4 / 5);
}

static void a_request_is_the_same_however_it_is_cut(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
		AUTO_BUFFER struct buffer bytes = { 0 };
		AUTO_REQUEST struct proxy_request whole = { 0 };
		buffer_append(&bytes, requests[i], strlen(requests[i]));
		ssize_t size =
			parse(&whole.message, HTTP_MESSAGE_REQUEST, &bytes, SIZE_MAX, &whole.body);
		assert_int_equal(whole.message.stage, HTTP_MESSAGE_DONE);
		for (size_t step = 1; step < bytes.size; step++) {
			AUTO_REQUEST struct proxy_request cut = { 0 };
			assert_int_equal(
				parse(&cut.message, HTTP_MESSAGE_REQUEST, &bytes, step, &cut.body),
				size);
			assert_int_equal(cut.message.fields.size, whole.message.fields.size);
			assert_memory_equal(buffer_text(&cut.message.fields),
			                    buffer_text(&whole.message.fields),
			                    cut.message.fields.size);
			assert_string_equal(buffer_text(&cut.message.start),
			                    buffer_text(&whole.message.start));
			assert_string_equal(buffer_text(&cut.body), buffer_text(&whole.body));
		}
	}
}

#define CHUNKED "POST / HTTP/1.1\r\n" HOST "Transfer-Encoding: chunked\r\n\r\n"

/* Some version or mode of llhttp accepts each of these. */
static void loose_syntax_is_refused(void **state)
{
	static const char *const loose[] = {
		"POST / HTTP/1.1\r\nX: \rxTransfer-Encoding: chunked\r\n\r\n",
		"GET / HTTP/1.1\r\n" HOST "\rX",
		"GET / HTTP/1.1\r\n: nameless\r\n\r\n",
		"GET / RTSP/1.0\r\n\r\n",
		"SOURCE / ICE/1.0\r\n\r\n",
		"GET http://\xc3\xa9/ HTTP/1.1\r\n\r\n",
		"POST / HTTP/1.1\r\nContent-Length: 1\r\n 2\r\n\r\n",
		"POST / HTTP/1.1\r\nContent-Length: 18446744073709551615\r\n\r\n",
		"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n x\r\n\r\n",
		CHUNKED "1\rXa\r\n0\r\n\r\n",
		CHUNKED "1\na\r\n0\r\n\r\n",
		CHUNKED "1;x\na\r\n0\r\n\r\n",
		CHUNKED "1\r\naXX0\r\n\r\n",
		CHUNKED "0\r\n\rX",
		"HTTP/1.1 200 OK\rXA: b\r\n\r\n",
		"HTTP/1.1 \r\n\r\n",
	};
	for (size_t i = 0; i < ARRAY_SIZE(loose); i++) {
		AUTO_BUFFER struct buffer bytes = { 0 };
		AUTO_REQUEST struct proxy_request parsed = { 0 };
		buffer_append(&bytes, loose[i], strlen(loose[i]));
		enum http_message_kind kind =
			*loose[i] == 'H' ? HTTP_MESSAGE_RESPONSE : HTTP_MESSAGE_REQUEST;
		for (size_t step = 1; step <= bytes.size; step++)
			expect(parse(&parsed.message, kind, &bytes, step, &parsed.body) == -EPROTO,
			       "not refused", &bytes);
	}
}

static void chunk_extensions_and_trailers_are_bounded(void **state)
{
	static const char *const starts[] = { CHUNKED "1;", CHUNKED "0\r\nLate: " };
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		AUTO_BUFFER struct buffer bytes = { 0 };
		AUTO_REQUEST struct proxy_request parsed = { 0 };
		buffer_printf(&bytes, "%s%0*d", starts[i], HTTP_MESSAGE_HEAD_MAX / 2, 0);
		assert_int_equal(
			parse(&parsed.message, HTTP_MESSAGE_REQUEST, &bytes, 4096, &parsed.body),
			bytes.size);
		buffer_printf(&bytes, "%0*d", HTTP_MESSAGE_HEAD_MAX, 0);
		assert_int_equal(
			parse(&parsed.message, HTTP_MESSAGE_REQUEST, &bytes, 4096, &parsed.body),
			-EPROTO);
	}
}

static void a_target_keeps_its_non_ascii_bytes(void **state)
{
	static const char head[] = "GET /\xc3\xa9|?q=\xff HTTP/1.1\r\n\r\n";
	AUTO_HTTP_MESSAGE struct http_message message = { 0 };
	http_message_begin(&message, HTTP_MESSAGE_REQUEST);
	assert_int_equal(http_message_feed(&message, head, strlen(head), NULL, NULL), strlen(head));
	assert_string_equal(buffer_text(&message.start), "/\xc3\xa9|?q=\xff");
}

/* Serves a client that says `sent` and no more, with timeouts that a test can wait out. */
static void serve(const struct proxy_services *services, json_t *entries, const char *sent,
                  struct buffer *received)
{
	struct error err;
	struct network *network = NULL;
	struct proxy_connection *connection = NULL;
	struct shared_state shared_state = { services, .idle_timeout = 20 * MILLISECOND,
		                             .dial_timeout = 200 * MILLISECOND };
	int ends[2];
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
	AUTO_CLOSE int client = ends[0];
	assert_int_equal(write(client, sent, strlen(sent)), strlen(sent));
	assert_succeeded(network_load(entries, &network, &err), &err);
	assert_succeeded(connection_create(&shared_state, network, ends[1],
	                                   &(struct network_flow){ 0 }, &connection, &err),
	                 &err);
	network_unref(network);

	detect_and_serve(connection);
	connection_destroy(connection);
	char bytes[1024];
	ssize_t size = read(client, bytes, sizeof bytes);
	assert_true(size >= 0 && buffer_append(received, bytes, (size_t)size));
}

/* A proxy that waited for good would hang here. */
static void a_silent_client_is_let_go(void **state)
{
	AUTO_BUFFER struct buffer received = { 0 };
	serve(NULL, NULL, "", &received);
	serve(NULL, NULL, "GET http://a.test/ HTTP/1.1\r\nHo", &received);
	assert_int_equal(received.size, 0);
}

/* It accepts nothing. The kernel completes one connection for it, and ignores any further. */
static int listen_silently(int *out_port)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	socklen_t size = sizeof address;
	int server = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	assert_false(bind(server, (struct sockaddr *)&address, size) || listen(server, 0) ||
	             getsockname(server, (struct sockaddr *)&address, &size));
	*out_port = ntohs(address.sin_port);
	return server;
}

static void a_silent_server_gives_504(void **state)
{
	static const struct {
		const char *scheme, *words;
	} cases[] = { { "http", "nothing passed" }, { "https", "TLS with a.test failed" } };
	static struct proxy_services services; /* which have no end */
	struct error err;
	AUTO_JSON json_t *hosts = json_pack("{s:s}", "a.test", "127.0.0.1");
	assert_succeeded(tls_create("", &services.tls, &err)
	                         ?: dialer_create(hosts, NULL, &services.dialer, &err),
	                 &err);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		int port;
		AUTO_CLOSE int server = listen_silently(&port);
		AUTO_JSON json_t *entries =
			json_pack("{s:{s:[{s:s, s:[i], s:s}]}}", "e", "endpoints", "host", "a.test",
		                  "ports", port, "protocol", "tcp");
		AUTO_BUFFER struct buffer sent = { 0 };
		buffer_printf(&sent, "GET %s://a.test:%d/ HTTP/1.1\r\n" HOST "\r\n",
		              cases[i].scheme, port);
		const char *reasons[] = { cases[i].words, "connect to a.test" };
		for (size_t turn = 0; turn < ARRAY_SIZE(reasons); turn++) {
			AUTO_BUFFER struct buffer received = { 0 };
			serve(&services, entries, sent.data, &received);
			assert_contains(buffer_text(&received), "HTTP/1.1 504 ");
			assert_contains(buffer_text(&received), reasons[turn]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_goes_upstream_is_one_plain_request),
		cmocka_unit_test(a_response_keeps_its_lines_apart),
		cmocka_unit_test(a_request_is_the_same_however_it_is_cut),
		cmocka_unit_test(loose_syntax_is_refused),
		cmocka_unit_test(chunk_extensions_and_trailers_are_bounded),
		cmocka_unit_test(a_target_keeps_its_non_ascii_bytes),
		cmocka_unit_test(a_silent_client_is_let_go),
		cmocka_unit_test(a_silent_server_gives_504),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
