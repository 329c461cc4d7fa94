#include "runner/egress/upstream_proxy.h"

#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/encoding.h"
#include "fs/base/text.h"

#define RESPONSE_HEAD_MAX (16 * KIB)
#define BLANKS " \t\r\n"

/* Parses a decimal number. Returns -1 unless the text is all digits and the value at most `max`. */
static long parse_number(const char *text, long max)
{
	long value = *text && !text[strspn(text, "0123456789")] ? strtol(text, NULL, 10) : -1;
	return value <= max ? value : -1;
}

/* Splits HOST, HOST:PORT, [ADDRESS]:PORT or a bare IPv6 address. The port is 0 if there is none. */
static bool split_host_port(char *text, char out_host[HOST_SIZE], uint16_t *out_port)
{
	char *colon = strrchr(text, ':');
	long port = 0;
	if (colon && colon > text && (colon[-1] == ']' || colon == strchr(text, ':'))) {
		*colon = '\0';
		port = parse_number(colon + 1, UINT16_MAX);
	}
	size_t size = strlen(text);
	if (size > 2 && text[0] == '[' && text[size - 1] == ']') {
		text[size - 1] = '\0';
		text++;
	}
	*out_port = (uint16_t)port;
	return port >= 0 && host_normalize(text, out_host, NULL) == 0;
}

static bool write_credentials(struct upstream_proxy *upstream_proxy, const char *given, size_t size)
{
	AUTO_BUFFER struct buffer plain = { 0 };
	AUTO_BUFFER struct buffer token = { 0 };
	percent_decode(&plain, given, size);
	if (!memchr(given, ':', size))
		buffer_append(&plain, ":", 1);
	base64_encode(&token, plain.data, plain.size);
	return !plain.failed && !token.failed &&
	       snprintf(upstream_proxy->headers, sizeof(upstream_proxy->headers),
	                "Proxy-Authorization: Basic %s\r\n",
	                token.data) < (int)sizeof(upstream_proxy->headers);
}

bool upstream_proxy_mask_credentials(const char *headers, struct mask *mask)
{
	const char *token = strrchr(headers, ' ');
	if (!token)
		return true;
	AUTO_FREE char *form = strndup(token + 1, strcspn(token + 1, "=\r"));
	return form && mask_add(mask, form);
}

int upstream_proxy_parse(const char *variable, const char *url,
                         struct upstream_proxy *out_upstream_proxy, struct error *err)
{
	static const char scheme[] = "http://";
	struct upstream_proxy upstream_proxy = { 0 };
	url = url ? url + strspn(url, BLANKS) : "";
	if (!*url) {
		*out_upstream_proxy = upstream_proxy;
		return 0;
	}
	if (text_starts_any_case(url, scheme))
		url += strlen(scheme);
	else if (strstr(url, "://"))
		return error_msg(err, EINVAL, "the daemon's %s must be an http:// proxy", variable);

	const char *at = strrchr(url, '@');
	if (at && !write_credentials(&upstream_proxy, url, (size_t)(at - url)))
		return error_msg(err, EINVAL, "the credentials in the daemon's %s are too long",
		                 variable);
	url = at ? at + 1 : url;
	AUTO_FREE char *destination = strndup(url, strcspn(url, "/" BLANKS));
	if (!destination ||
	    !split_host_port(destination, upstream_proxy.host, &upstream_proxy.port))
		return error_msg(err, EINVAL, "the daemon's %s is not like http://HOST:PORT",
		                 variable);
	upstream_proxy.variable = variable;
	upstream_proxy.port = upstream_proxy.port ?: 80;
	*out_upstream_proxy = upstream_proxy;
	return 0;
}

static bool range_matches(char *range, char *slash, const char *host)
{
	*slash = '\0';
	int skipped = strchr(range, ':') ? 0 : 96;
	long bits = parse_number(slash + 1, 128 - skipped);
	struct address_range parsed = { .bits = (unsigned)(bits + skipped) };
	struct in6_addr address;
	return bits >= 0 && host_address(range, &parsed.first) && host_address(host, &address) &&
	       address_range_contains(&parsed, &address);
}

static bool entry_matches(char *entry, const char *host, uint16_t port)
{
	if (strcmp(entry, "*") == 0)
		return true;
	char *slash = strchr(entry, '/');
	if (slash)
		return range_matches(entry, slash, host);
	char name[HOST_SIZE];
	uint16_t only_port;
	if (!split_host_port(entry + strspn(entry, "*."), name, &only_port) ||
	    (only_port && only_port != port))
		return false;
	size_t size = strlen(name), whole = strlen(host);
	return whole >= size && strcmp(host + whole - size, name) == 0 &&
	       (whole == size || host[whole - size - 1] == '.');
}

bool upstream_proxy_is_bypassed(const char *no_proxy, const char *host, uint16_t port)
{
	for (size_t size; *no_proxy; no_proxy += MAX(size, 1)) {
		char entry[2 * HOST_SIZE];
		size = strcspn(no_proxy, "," BLANKS);
		if (size == 0 || size >= sizeof(entry))
			continue;
		*(char *)mempcpy(entry, no_proxy, size) = '\0';
		if (entry_matches(entry, host, port))
			return true;
	}
	return false;
}

/* Reads the response to a CONNECT, and returns its status. Bytes after the head stay in the
 * stream. */
static int read_status(struct stream *stream, int64_t deadline)
{
	char head[RESPONSE_HEAD_MAX];
	const char *end = NULL;
	size_t size = 0;
	while (!end) {
		ssize_t got = size < sizeof(head) ? stream_read(stream, head + size,
		                                                sizeof(head) - size, deadline)
		                                  : -EMSGSIZE;
		if (got <= 0)
			return (int)got ?: -ECONNRESET;
		size += (size_t)got;
		end = memmem(head, size, "\r\n\r\n", 4);
	}
	size_t at = strlen("HTTP/1.1 ");
	if (strncmp(head, "HTTP/1.", at - 2) != 0 || head + at + 3 > end)
		return -EPROTO;
	long status = parse_number((char[]){ head[at], head[at + 1], head[at + 2], '\0' }, 599);
	end += 4;
	if (status < 0)
		return -EPROTO;
	return stream_unread(stream, end, (size_t)(head + size - end)) ?: (int)status;
}

int upstream_proxy_tunnel(const struct upstream_proxy *upstream_proxy, struct stream *stream,
                          const char *host, uint16_t port, int64_t deadline, struct error *err)
{
	char destination[HOST_SIZE + 16];
	(void)snprintf(destination, sizeof(destination), strchr(host, ':') ? "[%s]:%u" : "%s:%u",
	               host, port);
	AUTO_BUFFER struct buffer request = { 0 };
	if (!buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", destination,
	                   destination, upstream_proxy->headers))
		return error_oom(err);
	int64_t timeout = deadline == NEVER ? NEVER : deadline - clock_steady();
	int status = stream_write(stream, request.data, request.size, timeout)
	                     ?: read_status(stream, deadline);
	if (status < 0)
		return error_set(err, -status, "ask the daemon's %s for %s",
		                 upstream_proxy->variable, destination);
	if (status / 100 != 2)
		return error_msg(err, ECONNREFUSED, "the daemon's %s answered %d when asked for %s",
		                 upstream_proxy->variable, status, destination);
	return 0;
}
