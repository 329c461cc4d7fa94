/* dns.c - the job's name server. The messages are those of RFC 1035, section 4. */
#include "runner/egress/dns.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <string.h>

#define FIRST_ADDRESS 0xc6120001U /* 198.18.0.1 */

enum {
	FLAG_RESPONSE = 0x8000,
	FLAGS_OPCODE = 0x7800,
	FLAG_AUTHORITATIVE = 0x0400,
	FLAG_RECURSION_DESIRED = 0x0100,
	FLAG_RECURSION_AVAILABLE = 0x0080,
	POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
	SECONDS_VALID = 60,
};

struct dns_question {
	char name[NS_MAXCDNAME + 1]; /* with '?' for each NUL or '.' inside a label */
	unsigned type;
	size_t end; /* the offset in the message that follows the question */
};

static unsigned get16(const uint8_t *at)
{
	return (unsigned)at[0] << 8 | at[1];
}

static uint8_t *put16(uint8_t *at, unsigned value)
{
	at[0] = (uint8_t)(value >> 8);
	at[1] = (uint8_t)value;
	return at + 2;
}

static bool read_question(const uint8_t *message, size_t size, struct dns_question *question)
{
	size_t at = NS_HFIXEDSZ, used = 0;
	while (at < size && message[at] != 0) {
		size_t length = message[at++];
		if (length > NS_MAXLABEL || length > size - at || used + length + 1 >= NS_MAXCDNAME)
			return false;
		for (; length > 0; length--, at++)
			question->name[used++] =
				(char)(message[at] == '.' || message[at] == 0 ? '?' : message[at]);
		question->name[used++] = '.';
	}
	question->name[used > 0 ? used - 1 : 0] = '\0';
	question->end = at + 1 + NS_QFIXEDSZ;
	if (get16(message + 4) != 1 || question->end > size || get16(message + at + 3) != ns_c_in)
		return false;
	question->type = get16(message + at + 1);
	return true;
}

/* Turns the query's header into a response's. The question is kept if `end` lies past the header.
 * Returns `end`. */
static size_t respond(uint8_t *message, size_t end, ns_rcode code, unsigned answers)
{
	unsigned kept = get16(message + 2) & (FLAGS_OPCODE | FLAG_RECURSION_DESIRED);
	uint8_t *at = put16(message + 2, FLAG_RESPONSE | FLAG_AUTHORITATIVE |
	                                         FLAG_RECURSION_AVAILABLE | kept | code);
	at = put16(at, end > NS_HFIXEDSZ);
	put16(put16(put16(at, answers), 0), 0);
	return end;
}

static size_t respond_with_address(uint8_t *message, size_t end, uint32_t address)
{
	const unsigned record[] = {
		POINTER_TO_QUESTION, ns_t_a,      ns_c_in,       0,
		SECONDS_VALID,       NS_INADDRSZ, address >> 16, address & 0xffff,
	};
	for (size_t i = 0; i < ARRAY_SIZE(record); i++, end += 2)
		put16(message + end, record[i]);
	return respond(message, end, ns_r_noerror, 1);
}

/* Returns the name's address, assigning one if it has none, or 0 if no more can be assigned. */
static uint32_t address_for(struct dns_server *server, const char *name)
{
	json_t *known = json_object_get(server->indexes, name);
	if (known)
		return FIRST_ADDRESS + (uint32_t)json_integer_value(known);
	size_t count = BUFFER_COUNT(&server->list, const char *);
	server->indexes = server->indexes ?: json_object();
	if (count >= DNS_NAMES_MAX || !buffer_reserve(&server->list, sizeof(name)) ||
	    json_object_set_new(server->indexes, name, json_integer((json_int_t)count)) < 0)
		return 0;
	const char *key = json_object_iter_key(json_object_iter_at(server->indexes, name));
	buffer_append(&server->list, &key, sizeof(key));
	return FIRST_ADDRESS + (uint32_t)count;
}

/* Reports a denied lookup, unless the last report was of the same name with another record type. */
static void report_denial(struct dns_server *server, struct reporter *reporter, unsigned type,
                          const struct denial_report *denial)
{
	bool is_same_lookup = server->denied_type && type != server->denied_type &&
	                      strcmp(server->denied_name, denial->host) == 0;
	(void)snprintf(server->denied_name, sizeof(server->denied_name), "%s", denial->host);
	server->denied_type = is_same_lookup ? 0 : type;
	if (!is_same_lookup)
		reporter_send_denial(reporter, denial);
}

size_t dns_server_answer(struct dns_server *server, const struct network *network,
                         struct reporter *reporter, uint8_t message[DNS_MESSAGE_MAX], size_t size)
{
	struct dns_question question;
	if (size < NS_HFIXEDSZ || get16(message + 2) & FLAG_RESPONSE)
		return 0;
	if (get16(message + 2) & FLAGS_OPCODE)
		return respond(message, NS_HFIXEDSZ, ns_r_notimpl, 0);
	if (!read_question(message, size, &question))
		return respond(message, NS_HFIXEDSZ, ns_r_formerr, 0);

	char host[HOST_SIZE];
	if (host_normalize(question.name, host, NULL) < 0) {
		report_denial(server, reporter, question.type,
		              &(struct denial_report){ .host = question.name,
		                                       .reason = "this is not a host's name",
		                                       .cause = "malformed" });
		return respond(message, question.end, ns_r_nxdomain, 0);
	}
	struct network_verdict verdict = network_evaluate_name(network, host);
	if (verdict.action == NETWORK_DENY) {
		report_denial(server, reporter, question.type,
		              &(struct denial_report){ .host = host,
		                                       .rule = verdict.rule,
		                                       .reason = verdict.reason,
		                                       .cause = verdict.cause });
		return respond(message, question.end, ns_r_nxdomain, 0);
	}
	if (question.type != ns_t_a)
		return respond(message, question.end, ns_r_noerror, 0);

	uint32_t address = address_for(server, host);
	if (address)
		return respond_with_address(message, question.end, address);
	reporter_send_denial(
		reporter, &(struct denial_report){ .host = host,
	                                           .reason = "the job has looked up too many names",
	                                           .cause = "limit" });
	return respond(message, question.end, ns_r_servfail, 0);
}

const char *dns_server_reverse_lookup(const struct dns_server *server, const char *address)
{
	struct in_addr parsed;
	if (inet_pton(AF_INET, address, &parsed) != 1)
		return address;
	uint32_t index = ntohl(parsed.s_addr) - FIRST_ADDRESS;
	return index < BUFFER_COUNT(&server->list, const char *)
	               ? BUFFER_ITEMS(&server->list, const char *)[index]
	               : address;
}

void dns_server_free(struct dns_server *server)
{
	json_decref(server->indexes);
	buffer_free(&server->list);
	*server = (struct dns_server){ 0 };
}
