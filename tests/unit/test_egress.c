/* The egress proxy's parts that need no HTTP. Nothing here connects to anything. */
#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <resolv.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/encoding.h"
#include "runner/egress/dns.h"
#include "runner/egress/proxy.h"
#include "runner/egress/upstream_proxy.h"
#include "tests/unit/fuzz.h"
#include "tests/unit/unit.h"

/* Of so few letters that forms overlap themselves and each other. */
static void make_up(char *text, size_t size)
{
	for (size_t i = 0; i < size; i++)
		text[i] = "aabc"[fuzz_below(4)];
	text[size] = '\0';
}

static void a_mask_hides_the_same_however_a_body_is_cut(void **state)
{
	for (size_t round = 0; round < fuzz_rounds(20000); round++) {
		AUTO_MASK struct mask mask = { 0 };
		AUTO_BUFFER struct buffer out = { 0 };
		char body[64], expected[64], form[8];
		size_t size = fuzz_below(sizeof(body));
		make_up(body, size);
		memcpy(expected, body, size + 1);
		for (size_t forms = fuzz_below(4); forms > 0; forms--) {
			make_up(form, 1 + fuzz_below(sizeof(form) - 1));
			assert_true(mask_add(&mask, form));
			for (const char *at = body; (at = strstr(at, form)); at++)
				memset(expected + (at - body), '*', strlen(form));
		}
		for (size_t at = 0, part; at < size; at += part) {
			part = fuzz_below(size - at + 1) >> fuzz_below(4);
			assert_true(mask_feed(&mask, body + at, part, &out));
		}
		assert_true(mask_flush(&mask, &out));
		assert_string_equal(buffer_text(&out), expected);
		mask_text(&mask, body, size);
		assert_string_equal(body, expected);
	}
}

static void a_mask_holds_back_only_what_may_begin_a_form(void **state)
{
	AUTO_MASK struct mask mask = { 0 };
	AUTO_BUFFER struct buffer out = { 0 };
	assert_true(mask_add(&mask, "token"));
	assert_true(mask_feed(&mask, "a to b tok", 10, &out));
	assert_string_equal(out.data, "a to b ");
	assert_true(mask_feed(&mask, "en\n", 3, &out));
	assert_string_equal(out.data, "a to b *****\n");
}

static void base64_goes_both_ways(void **state)
{
	for (size_t size = 0; size < 40; size++) {
		AUTO_BUFFER struct buffer text = { 0 };
		AUTO_BUFFER struct buffer back = { 0 };
		char bytes[40];
		for (size_t i = 0; i < size; i++)
			bytes[i] = (char)fuzz_below(256);
		base64_encode(&text, bytes, size);
		if (size % 2)
			text.data[strcspn(text.data, "=")] = '\0';
		assert_true(base64_decode(&back, text.data));
		assert_int_equal(back.size, size);
		assert_memory_equal(buffer_text(&back), bytes, size);
	}
	AUTO_BUFFER struct buffer out = { 0 };
	assert_false(base64_decode(&out, "YQ==YQ=="));
	assert_false(base64_decode(&out, "YWJjZ"));
	assert_false(base64_decode(&out, "YW!j"));
}

static void upstream_proxies_are_parsed(void **state)
{
	static const struct {
		const char *url, *host;
		uint16_t port;
		const char *headers;
	} good[] = {
		{ "http://Gate.test:3128", "gate.test", 3128, "" },
		{ " HTTP://gate.test/\r", "gate.test", 80, "" },
		{ "192.0.2.1:8080", "192.0.2.1", 8080, "" },
		{ "http://[2001:db8::1]:8080/", "2001:db8::1", 8080, "" },
		{ "http://u:p%40@gate.test:1", "gate.test", 1,
		  "Proxy-Authorization: Basic dTpwQA==\r\n" },
		{ "", "", 0, "" },
	};
	static const char *const bad[] = { "socks5://u:hush@gate.test", "https://u:hush@gate.test",
		                           "http://u:hush@", "http://u:hush", "gate.test:65536" };
	struct upstream_proxy upstream_proxy;
	struct error err;
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		assert_succeeded(
			upstream_proxy_parse("https_proxy", good[i].url, &upstream_proxy, &err),
			&err);
		assert_string_equal(upstream_proxy.host, good[i].host);
		assert_int_equal(upstream_proxy.port, good[i].port);
		assert_string_equal(upstream_proxy.headers, good[i].headers);
	}
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		assert_refused(upstream_proxy_parse("https_proxy", bad[i], &upstream_proxy, &err),
		               &err, "https_proxy");
		assert_null(strstr(err.text, "hush"));
	}
}

static void no_proxy_is_read_as_other_programs_read_it(void **state)
{
	static const struct {
		const char *list, *host;
		bool bypassed;
	} cases[] = {
		{ "", "a.test", false },
		{ "*", "a.test", true },
		{ "b.test, A.test", "a.test", true },
		{ "a.test", "x.a.test", true },
		{ "a.test", "xa.test", false },
		{ ",.a.test,", "x.a.test", true },
		{ "*.a.test", "x.a.test", true },
		{ "a.test:443", "a.test", true },
		{ "a.test:80", "a.test", false },
		{ "192.0.2.0/24", "192.0.2.7", true },
		{ "192.0.2.9/24", "192.0.2.7", true },
		{ "192.0.2.0/30", "192.0.2.7", false },
		{ "192.0.2.0/33", "192.0.2.0", false },
		{ "192.0.2.0/24", "a.test", false },
		{ "2001:db8::/32", "2001:db8::7", true },
		{ "[2001:db8::7]:443", "2001:db8::7", true },
		{ "2001:DB8::7", "2001:db8::7", true },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (upstream_proxy_is_bypassed(cases[i].list, cases[i].host, 443) !=
		    cases[i].bypassed)
			fail_msg("'%s' with %s", cases[i].list, cases[i].host);
}

struct name_server {
	struct dns_server names;
	struct network *network;
	struct reporter *reporter;
	struct wire daemon;
	int socket;
};

static int start_name_server(void **state)
{
	static struct name_server server;
	int pair[2];
	AUTO_JSON json_t *entries = json_loads("{\"a\": {\"name\": \"a\", \"endpoints\": "
	                                       "[{\"host\": \"*.a.test\", \"ports\": [443]}]}}",
	                                       0, NULL);
	struct error err;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	server = (struct name_server){ .reporter = reporter_create(pair[0]),
		                       .daemon.fd = pair[1],
		                       .socket = pair[0] };
	assert_succeeded(network_load(entries, &server.network, &err), &err);
	*state = &server;
	return 0;
}

static int stop_name_server(void **state)
{
	struct name_server *server = *state;
	dns_server_free(&server->names);
	network_unref(server->network);
	free(server->reporter);
	wire_free(&server->daemon);
	close(server->daemon.fd);
	close(server->socket);
	return 0;
}

static size_t count_denials(struct name_server *server)
{
	size_t count = 0;
	for (json_t *denial; wire_receive(&server->daemon, 0, &denial, NULL, NULL) == 0; count++)
		json_decref(denial);
	return count;
}

static size_t make_query(const char *name, int type, uint8_t *message)
{
	int size = res_mkquery(ns_o_query, name, ns_c_in, type, NULL, 0, NULL, message,
	                       DNS_MESSAGE_MAX);
	assert_true(size > 0);
	return (size_t)size;
}

/* Returns the answer's code, and writes its address or "". */
static int look_up(struct name_server *server, const char *name, int type, char *out_address)
{
	uint8_t message[DNS_MESSAGE_MAX];
	size_t asked = make_query(name, type, message);
	size_t size = dns_server_answer(&server->names, server->network, server->reporter, message,
	                                asked);
	*out_address = '\0';
	if (size > asked)
		inet_ntop(AF_INET, message + size - 4, out_address, INET_ADDRSTRLEN);
	return message[3] & 0xf;
}

static void only_granted_names_resolve(void **state)
{
	struct name_server *server = *state;
	char first[INET_ADDRSTRLEN], next[INET_ADDRSTRLEN];
	assert_int_equal(look_up(server, "x.a.test", ns_t_a, first), ns_r_noerror);
	assert_int_equal(look_up(server, "X.A.Test", ns_t_a, next), ns_r_noerror);
	assert_string_equal(first, next);
	assert_int_equal(look_up(server, "y.a.test", ns_t_a, next), ns_r_noerror);
	assert_string_equal(dns_server_reverse_lookup(&server->names, first), "x.a.test");
	assert_string_equal(dns_server_reverse_lookup(&server->names, next), "y.a.test");
	assert_string_equal(dns_server_reverse_lookup(&server->names, "198.18.0.0"), "198.18.0.0");
	assert_string_equal(dns_server_reverse_lookup(&server->names, "198.18.0.3"), "198.18.0.3");
	assert_int_equal(look_up(server, "x.a.test", ns_t_aaaa, next), ns_r_noerror);
	assert_string_equal(next, "");
	assert_int_equal(count_denials(server), 0);

	assert_int_equal(look_up(server, "b.test", ns_t_a, next), ns_r_nxdomain);
	assert_int_equal(look_up(server, "b.test", ns_t_aaaa, next), ns_r_nxdomain);
	assert_int_equal(count_denials(server), 1);
	assert_int_equal(look_up(server, "x\\.a.test", ns_t_a, next), ns_r_nxdomain);
	assert_int_equal(look_up(server, "x.a.test\\000.b.test", ns_t_txt, next), ns_r_nxdomain);
	assert_int_equal(count_denials(server), 2);
}

static void names_run_out_with_a_denial(void **state)
{
	struct name_server *server = *state;
	char name[32], address[INET_ADDRSTRLEN];
	for (int i = 0; i < DNS_NAMES_MAX; i++) {
		(void)snprintf(name, sizeof(name), "n%d.a.test", i);
		assert_int_equal(look_up(server, name, ns_t_a, address), ns_r_noerror);
	}
	assert_string_equal(dns_server_reverse_lookup(&server->names, address), name);
	assert_string_equal(dns_server_reverse_lookup(&server->names, "198.18.0.1"), "n0.a.test");
	assert_int_equal(look_up(server, "more.a.test", ns_t_a, address), ns_r_servfail);
	assert_int_equal(count_denials(server), 1);
	assert_int_equal(look_up(server, name, ns_t_a, address), ns_r_noerror);
}

static void a_damaged_query_gets_no_address_that_is_not_granted(void **state)
{
	struct name_server *server = *state;
	for (size_t round = 0; round < fuzz_rounds(20000); round++) {
		uint8_t message[DNS_MESSAGE_MAX];
		memset(message, (int)fuzz_below(64), sizeof(message));
		size_t size = make_query("x.a.test", ns_t_a, message);
		for (size_t hits = fuzz_below(4); hits > 0; hits--)
			message[fuzz_below(size)] = (uint8_t)fuzz_below(256);
		size = fuzz_below(2) ? size : fuzz_below(sizeof(message) + 1);
		assert_in_range(dns_server_answer(&server->names, server->network, server->reporter,
		                                  message, size),
		                0, sizeof(message));
		count_denials(server);
	}
	assert_true(server->names.list.size > 0);
	BUFFER_EACH (const char *, name, &server->names.list)
		assert_string_equal(strchr(*name, '.'), ".a.test");
}

/* One end of a pair of sockets, to shake hands in a thread of its own. */
struct server_end {
	struct tls *tls;
	struct stream *stream;
	const char *host;
	char name[TLS_NAME_SIZE];
};

/* Reads a little first, as one does to tell TLS from anything else. */
static void *accept_tls(void *context)
{
	struct server_end *end = context;
	char start[3];
	ssize_t got = stream_read(end->stream, start, sizeof(start), NEVER);
	if (got > 0 && stream_unread(end->stream, start, (size_t)got) == 0)
		IGNORE_RESULT(tls_accept(end->tls, end->stream, end->host, NEVER, end->name, NULL));
	return NULL;
}

static struct tls *issuer, *trusting;

static int shake_hands(struct tls *client_tls, const char *host, struct server_end *server,
                       struct stream **out_client, struct error *err)
{
	int pair[2];
	pthread_t thread;
	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	assert_succeeded(stream_open(pair[0], out_client, err), err);
	assert_succeeded(stream_open(pair[1], &server->stream, err), err);
	server->tls = issuer;
	assert_int_equal(pthread_create(&thread, NULL, accept_tls, server), 0);
	int rc = tls_connect(client_tls, *out_client, host, clock_steady() + 60 * SECOND, err);
	pthread_join(thread, NULL);
	return rc;
}

static int make_authorities(void **state)
{
	return tls_create("", &issuer, NULL)
	               ?: tls_create(json_string_value(
					     json_object_get(tls_ca_description(issuer), "ca")),
	                             &trusting, NULL);
}

static void a_peer_must_prove_its_name(void **state)
{
#define LONG "a-label-that-is-as-long-as-any-may-be-and-so-is-no-common-name0.a.test"
	const struct {
		struct tls *client;
		const char *wanted, *fallback, *name, *fault;
	} cases[] = {
		{ trusting, "a.test", "192.0.2.1", "a.test" },
		{ trusting, LONG, "b.test", LONG },
		{ trusting, "192.0.2.1", "192.0.2.1", "" },
		{ trusting, "2001:db8::1", "2001:db8::1", "" },
		{ trusting, "192.0.2.1", "192.0.2.2", "", "IP address mismatch" },
		{ issuer, "a.test", "a.test", "", "unable to get local issuer" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_STREAM struct stream *client = NULL;
		struct server_end server = { .host = cases[i].fallback };
		struct error err;
		int rc = shake_hands(cases[i].client, cases[i].wanted, &server, &client, &err);
		stream_close(server.stream);
		if (cases[i].fault)
			assert_refused(rc, &err, cases[i].fault);
		else
			assert_succeeded(rc, &err);
		assert_string_equal(server.name, cases[i].name);
	}
}

static void tls_passes_every_byte_without_waiting(void **state)
{
	static char sent[2 * MIB], received[sizeof(sent)];
	for (size_t i = 0; i < sizeof(sent); i++)
		sent[i] = (char)fuzz_below(256);
	AUTO_STREAM struct stream *client = NULL;
	struct server_end server = { .host = "a.test" };
	struct error err;
	assert_succeeded(shake_hands(trusting, "a.test", &server, &client, &err), &err);

	for (size_t out = 0, in = 0; in < sizeof(sent);) {
		struct stream_interest interests[] = { { client, .write = out < sizeof(sent) },
			                               { server.stream, .read = true } };
		assert_int_equal(stream_wait(interests, 2, 0), 0);
		ssize_t put = interests[0].writable
		                      ? stream_write_some(client, sent + out, sizeof(sent) - out, 0)
		                      : -ETIMEDOUT;
		size_t room = 1 + fuzz_below(40000);
		ssize_t got = interests[1].readable ? stream_read(server.stream, received + in,
		                                                  MIN(room, sizeof(sent) - in), 0)
		                                    : -ETIMEDOUT;
		assert_true((put > 0 || put == -ETIMEDOUT) && (got > 0 || got == -ETIMEDOUT));
		out += (size_t)MAX(put, 0);
		in += (size_t)MAX(got, 0);
	}
	assert_memory_equal(received, sent, sizeof(sent));

	/* One direction ends as it should, and the other goes on until it breaks. */
	stream_shutdown_write(client);
	assert_int_equal(stream_read(server.stream, received, 9, 0), 0);
	assert_int_equal(stream_write(server.stream, "late", 4, SECOND), 0);
	stream_close(server.stream);
	assert_int_equal(stream_read(client, received, 9, 0), 4);
	assert_int_equal(stream_read(client, received, 9, 0), -ECONNRESET);
}

static void *do_nothing(void *context)
{
	return context;
}

static bool can_map(size_t size)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
	return pages != MAP_FAILED && munmap(pages, size) == 0;
}

/* Returns the number of the first thing that is wrong. */
static int try_the_fence(const char *own_file)
{
	pid_t parent = getppid();
	pthread_t thread;
	struct addrinfo *found;
	struct sockaddr_in loopback = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	if (proxy_confine(65534, 65534, NULL) < 0)
		return 1;
	int tcp = socket(AF_INET, SOCK_STREAM, 0);
	const bool right[] = {
		tcp >= 0,
		pthread_create(&thread, NULL, do_nothing, NULL) == 0 && !pthread_join(thread, NULL),
		getaddrinfo("localhost", NULL, &(struct addrinfo){ .ai_family = AF_INET },
		            &found) == 0,
		open(own_file, O_RDONLY) < 0,
		open(own_file, O_WRONLY) < 0,
		open("/etc", O_RDONLY | O_DIRECTORY) < 0,
		unlink(own_file) < 0,
		socket(AF_UNIX, SOCK_STREAM, 0) < 0,
		bind(tcp, (struct sockaddr *)&loopback, sizeof(loopback)) < 0,
		kill(parent, 0) < 0,
		execl("/bin/false", "false", NULL) < 0,
		fork() < 0,
		can_map(PROXY_MEMORY_MAX / 2),
		!can_map(PROXY_MEMORY_MAX),
	};
	for (size_t i = 0; i < ARRAY_SIZE(right); i++)
		if (!right[i])
			return (int)i + 2;
	return 0;
}

static void confinement_leaves_only_what_dialing_needs(void **state)
{
	char path[] = "/tmp/jobfs-confine-XXXXXX";
	AUTO_CLOSE int file = mkstemp(path);
	assert_int_equal(fchmod(file, 0666), 0);
	pid_t child = fork();
	if (child == 0)
		_exit(try_the_fence(path));
	int status = -1;
	waitpid(child, &status, 0);
	assert_int_equal(unlink(path), 0);
	assert_int_equal(status, 0);
}

#define WITH_NAMES(test) cmocka_unit_test_setup_teardown(test, start_name_server, stop_name_server)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(confinement_leaves_only_what_dialing_needs),
		cmocka_unit_test(a_mask_hides_the_same_however_a_body_is_cut),
		cmocka_unit_test(a_mask_holds_back_only_what_may_begin_a_form),
		cmocka_unit_test(base64_goes_both_ways),
		cmocka_unit_test(upstream_proxies_are_parsed),
		cmocka_unit_test(no_proxy_is_read_as_other_programs_read_it),
		WITH_NAMES(only_granted_names_resolve),
		WITH_NAMES(names_run_out_with_a_denial),
		WITH_NAMES(a_damaged_query_gets_no_address_that_is_not_granted),
		cmocka_unit_test(a_peer_must_prove_its_name),
		cmocka_unit_test(tls_passes_every_byte_without_waiting),
	};
	return cmocka_run_group_tests(tests, make_authorities, NULL);
}
