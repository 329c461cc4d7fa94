#include "runner/policy/host.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "runner/policy/pattern.h"

enum {
	LABEL_MAX = 63,
	IPV4_AT = 12, /* where ::ffff:a.b.c.d has its four bytes */
};

#define IPV4(a, b, bits)                                                                           \
	{                                                                                          \
		{ .s6_addr = { [10] = 0xff, 0xff, a, b } }, 96 + (bits)                            \
	}
#define IPV6(bits, ...)                                                                            \
	{                                                                                          \
		{ .s6_addr = { __VA_ARGS__ } }, bits                                               \
	}

static const struct address_range local_ranges[] = {
	IPV4(0, 0, 8), IPV4(127, 0, 8), IPV4(169, 254, 16), IPV6(96, 0), IPV6(10, 0xfe, 0x80),
};

/* Multicast, and the metadata services of Alibaba and AWS, which lie in private ranges. */
static const struct address_range special_ranges[] = {
	IPV4(224, 0, 4),
	IPV6(8, 0xff),
	IPV6(128, [10] = 0xff, 0xff, 100, 100, 100, 200),
	IPV6(128, 0xfd, 0x00, 0x0e, 0xc2, [14] = 0x02, 0x54),
};

static const struct address_range private_ranges[] = {
	IPV4(10, 0, 8),       IPV4(172, 16, 12),
	IPV4(192, 168, 16),   IPV4(100, 64, 10),
	IPV4(192, 0, 24),     IPV4(198, 18, 15),
	IPV4(240, 0, 4),      IPV6(7, 0xfc),
	IPV6(10, 0xfe, 0xc0), IPV6(48, 0x00, 0x64, 0xff, 0x9b, 0x00, 0x01),
};

static struct in6_addr from_ipv4(const void *bytes)
{
	struct in6_addr address = { .s6_addr = { [10] = 0xff, 0xff } };
	memcpy(&address.s6_addr[IPV4_AT], bytes, sizeof(struct in_addr));
	return address;
}

bool host_address(const char *host, struct in6_addr *out_address)
{
	struct in_addr ipv4;
	if (inet_pton(AF_INET, host, &ipv4) != 1)
		return inet_pton(AF_INET6, host, out_address) == 1;
	*out_address = from_ipv4(&ipv4);
	return true;
}

bool address_from_socket(const struct sockaddr *address, struct in6_addr *out_address)
{
	if (address->sa_family == AF_INET)
		*out_address = from_ipv4(&((const struct sockaddr_in *)address)->sin_addr);
	else if (address->sa_family == AF_INET6)
		*out_address = ((const struct sockaddr_in6 *)address)->sin6_addr;
	return address->sa_family == AF_INET || address->sa_family == AF_INET6;
}

void address_format(const struct in6_addr *address, char out_host[HOST_SIZE])
{
	if (IN6_IS_ADDR_V4MAPPED(address))
		inet_ntop(AF_INET, &address->s6_addr[IPV4_AT], out_host, HOST_SIZE);
	else
		inet_ntop(AF_INET6, address, out_host, HOST_SIZE);
}

/* Returns why `name`, which is in lower case, is no host name, or NULL if it is one. Its first
 * label may have a '*' if `allows_wildcard` is set. */
static const char *find_flaw(const char *name, bool allows_wildcard)
{
	if (strchr(name, '/'))
		return "write the name alone, with no scheme or path";
	if (strchr(name, ':'))
		return "write the name alone, with no port";
	const char *label = name;
	for (;; label++) {
		size_t size = strspn(label, allows_wildcard && label == name
		                                    ? "abcdefghijklmnopqrstuvwxyz0123456789-_*"
		                                    : "abcdefghijklmnopqrstuvwxyz0123456789-_");
		if (label[size] == '*')
			return allows_wildcard ? "a wildcard may stand only in the first label"
			                       : "a wildcard can't stand here";
		if (label[size] && label[size] != '.')
			return "it may have only letters, digits, '-' and '_' (use the xn-- form)";
		if (size == 0 || size > LABEL_MAX)
			return "each label has 1 to 63 characters";
		if (!label[size])
			break;
		label += size;
	}
	if (!label[strspn(label, "0123456789")] || strncmp(label, "0x", 2) == 0)
		return "write an address as four decimal numbers";
	return NULL;
}

static const char *find_wildcard_flaw(const char *name)
{
	const char *dot = strchr(name, '.');
	if (!strchr(name, '*'))
		return NULL;
	if (!dot || !strchr(dot + 1, '.'))
		return "a wildcard needs two labels after it, as in *.example.com";
	if (strstr(name, "**") && strncmp(name, "**.", 3) != 0)
		return "** must be the whole first label";
	return NULL;
}

static int normalize(const char *text, bool allows_wildcard, char out_host[HOST_SIZE],
                     struct error *err)
{
	size_t size = strlen(text);
	bool bracketed = size > 2 && text[0] == '[' && text[size - 1] == ']' && strchr(text, ':');
	size -= bracketed ? 2 : size > 0 && text[size - 1] == '.';
	if (size >= HOST_SIZE)
		return error_msg(err, EINVAL, "a host's name has at most %d characters",
		                 HOST_SIZE - 1);
	char name[HOST_SIZE] = "";
	for (size_t i = 0; i < size; i++)
		name[i] = (char)tolower((unsigned char)text[bracketed + i]);

	struct in6_addr address;
	if (host_address(name, &address)) {
		address_format(&address, out_host);
		return 0;
	}
	const char *flaw = find_flaw(name, allows_wildcard) ?: find_wildcard_flaw(name);
	if (flaw)
		return error_msg(err, EINVAL, "'%.100s' is not a host: %s", text, flaw);
	memcpy(out_host, name, size + 1);
	return 0;
}

int host_normalize(const char *text, char out_host[HOST_SIZE], struct error *err)
{
	return normalize(text, false, out_host, err);
}

int host_normalize_pattern(const char *text, char out_pattern[HOST_SIZE], struct error *err)
{
	return normalize(text, true, out_pattern, err);
}

/* A '*' in `host` is matched only by a wildcard of `pattern` that covers all that the '*' stands
 * for. */
bool host_matches(const char *pattern, const char *host)
{
	if (!strchr(pattern, '*'))
		return strcmp(pattern, host) == 0;
	if (strstr(host, "**") && !strstr(pattern, "**"))
		return false;
	return pattern_matches(PATTERN_NAME, pattern, host, strlen(host));
}

bool address_range_contains(const struct address_range *range, const struct in6_addr *address)
{
	unsigned whole = range->bits / 8, rest = range->bits % 8;
	return memcmp(&range->first, address, whole) == 0 &&
	       (!rest ||
	        (range->first.s6_addr[whole] ^ address->s6_addr[whole]) >> (8 - rest) == 0);
}

static bool any_range_contains(const struct address_range *ranges, size_t count,
                               const struct in6_addr *address)
{
	for (size_t i = 0; i < count; i++)
		if (address_range_contains(&ranges[i], address))
			return true;
	return false;
}

enum address_scope address_scope(const struct in6_addr *address)
{
	/* A NAT64 or 6to4 gateway forwards these ranges to the IPv4 address embedded in them. */
	static const struct address_range nat64 = IPV6(96, 0x00, 0x64, 0xff, 0x9b);
	static const struct address_range six_to_four = IPV6(16, 0x20, 0x02);
	struct in6_addr inner = *address;
	if (address_range_contains(&nat64, address))
		inner = from_ipv4(&address->s6_addr[IPV4_AT]);
	else if (address_range_contains(&six_to_four, address))
		inner = from_ipv4(&address->s6_addr[2]);

	if (any_range_contains(local_ranges, ARRAY_SIZE(local_ranges), &inner) ||
	    any_range_contains(special_ranges, ARRAY_SIZE(special_ranges), &inner))
		return ADDRESS_FORBIDDEN;
	return any_range_contains(private_ranges, ARRAY_SIZE(private_ranges), &inner)
	               ? ADDRESS_PRIVATE
	               : ADDRESS_PUBLIC;
}

static bool read_range(const char *text, struct address_range *range)
{
	char first[INET6_ADDRSTRLEN] = "";
	size_t size = strcspn(text, "/");
	if (size >= sizeof(first))
		return false;
	memcpy(first, text, size);
	range->bits = 128;
	if (text[size]) {
		const char *bits = text + size + 1;
		size_t digits = strspn(bits, "0123456789");
		if (digits == 0 || digits > 3 || bits[digits])
			return false;
		range->bits = (unsigned)strtoul(bits, NULL, 10) + (strchr(first, ':') ? 0 : 96);
	}
	return range->bits <= 128 && host_address(first, &range->first);
}

int address_range_parse(const char *text, struct address_range *out_range, struct error *err)
{
	struct address_range range;
	if (!read_range(text, &range))
		return error_msg(err, EINVAL,
		                 "'%.60s' is not an address, or a range such as 10.0.0.0/8", text);
	for (size_t i = 0; i < ARRAY_SIZE(local_ranges); i++)
		if (address_range_contains(&range, &local_ranges[i].first) ||
		    address_range_contains(&local_ranges[i], &range.first))
			return error_msg(err, EINVAL,
			                 "'%s' has loopback, link-local or unspecified addresses, "
			                 "which no policy can grant",
			                 text);
	*out_range = range;
	return 0;
}
