/* egress.c - fuzz targets for what a job sends to its proxy: DNS, TLS and HTTP. */
#include "fs/base/clock.h"
#include "runner/egress/dns.h"
#include "runner/egress/http_message.h"
#include "runner/egress/tls.h"
#include "tests/fuzz/targets.h"

#define GRANTED_SUFFIX ".a.test"

static struct network *load_network(void)
{
	AUTO_JSON json_t *entries =
		json_pack("{s:{s:s, s:[{s:s, s:[i]}]}}", "a", "name", "a", "endpoints", "host",
	                  "*" GRANTED_SUFFIX, "ports", 443);
	struct network *network;
	REQUIRE(network_load(entries, &network, NULL) == 0);
	return network;
}

/* An answer has the query's id, and only a granted name gets an address. */
void fuzz_dns(const char *data, size_t size)
{
	static struct network *network;
	static struct reporter *reporter;
	if (!network) {
		network = load_network();
		reporter = reporter_create(-1); /* its denials go nowhere */
	}
	uint8_t message[DNS_MESSAGE_MAX];
	size = MIN(size, sizeof(message));
	memcpy(message, data, size);
	struct dns_server server = { 0 };
	size_t answer_size = dns_server_answer(&server, network, reporter, message, size);
	REQUIRE(answer_size <= sizeof(message));
	REQUIRE(answer_size == 0 || memcmp(message, data, 2) == 0);
	const char *name = dns_server_reverse_lookup(&server, "198.18.0.1");
	REQUIRE(strcmp(name, "198.18.0.1") == 0 ||
	        strcmp(strchrnul(name, '.'), GRANTED_SUFFIX) == 0);
	dns_server_free(&server);
}

/* Peeking at a ClientHello puts every byte back. */
void fuzz_client_hello(const char *data, size_t size)
{
	AUTO_STREAM struct stream *stream = NULL;
	REQUIRE(stream_open(fuzz_socket(data, size), &stream, NULL) == 0);
	char name[TLS_NAME_SIZE];
	if (client_hello_peek(stream, NEVER, name) == 0)
		REQUIRE(strnlen(name, sizeof(name)) < sizeof(name));

	AUTO_BUFFER struct buffer unread = { 0 };
	char bytes[4096];
	for (ssize_t got; (got = stream_read(stream, bytes, sizeof(bytes), NEVER)) > 0;)
		buffer_append(&unread, bytes, (size_t)got);
	REQUIRE(fuzz_equal(&unread, data, size));
}

struct parsed_message {
	struct http_message message;
	struct buffer body;
	ssize_t taken; /* bytes, or a negative errno */
};

static void parsed_message_free(struct parsed_message *parsed)
{
	http_message_free(&parsed->message);
	buffer_free(&parsed->body);
}

static void parse_in_pieces(struct parsed_message *parsed, enum http_message_kind kind,
                            const char *data, size_t size, size_t piece)
{
	http_message_begin(&parsed->message, kind);
	size_t at = 0;
	while (at < size && parsed->message.stage != HTTP_MESSAGE_DONE) {
		struct error err;
		ssize_t taken = http_message_feed(&parsed->message, data + at,
		                                  MIN(piece, size - at), &parsed->body, &err);
		if (taken < 0) {
			parsed->taken = taken;
			return;
		}
		at += (size_t)taken;
	}
	parsed->taken = (ssize_t)at;
}

static void check_http_message(enum http_message_kind kind, const char *data, size_t size)
{
	CLEANUP(parsed_message_free) struct parsed_message whole = { 0 };
	CLEANUP(parsed_message_free) struct parsed_message split = { 0 };
	parse_in_pieces(&whole, kind, data, size, size);
	parse_in_pieces(&split, kind, data, size, 1 + size % 7);
	const struct http_message *one = &whole.message, *other = &split.message;
	bool has_head = whole.taken >= 0 && one->stage != HTTP_MESSAGE_IN_HEAD;
	REQUIRE(has_head == (split.taken >= 0 && other->stage != HTTP_MESSAGE_IN_HEAD));
	if (!has_head)
		return;

	REQUIRE(whole.taken == split.taken && one->stage == other->stage);
	REQUIRE(one->framing == other->framing && one->length == other->length);
	REQUIRE(fuzz_equal(&one->start, other->start.data, other->start.size));
	REQUIRE(fuzz_equal(&one->fields, other->fields.data, other->fields.size));
	REQUIRE(fuzz_equal(&whole.body, split.body.data, split.body.size));
	REQUIRE(!strpbrk(buffer_text(&one->start), "\r\n"));
	for (struct http_field field = { 0 }; http_message_next_field(one, &field);)
		REQUIRE(*field.name && !strpbrk(field.name, " :\r\n") &&
		        !strpbrk(field.value, "\r\n"));
}

/* A message reads the same however it is cut into packets, and no part of its head can start a
 * line when the proxy writes it out. */
void fuzz_http_message(const char *data, size_t size)
{
	check_http_message(HTTP_MESSAGE_REQUEST, data, size);
	check_http_message(HTTP_MESSAGE_RESPONSE, data, size);
	check_http_message(HTTP_MESSAGE_RESPONSE_TO_HEAD, data, size);
}
