/* port_domain.c - parses the port_domain setting, and the host names of jobs' ports. */
#include "runner/service/port_domain.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fs/base/text.h"
#include "fs/base/units.h"

#define DIGITS "0123456789"

enum {
	PORT_LABEL_SIZE = sizeof("65535-.") + 2 * (size_t)TOKEN_BYTES
};

/* Normalizes the NAME of NAME[:PORT]. */
static int read_name(const char *authority, char out_name[HOST_SIZE], struct error *err)
{
	char name[HOST_SIZE + 1];
	(void)snprintf(name, sizeof(name), "%.*s", (int)strcspn(authority, ":/"), authority);
	return host_normalize(name, out_name, err);
}

static int read_port(const char *text, uint16_t *out_port)
{
	char *end = (char *)text;
	unsigned long port =
		*text == ':' && isdigit((unsigned char)text[1]) ? strtoul(text + 1, &end, 10) : 0;
	*out_port = (uint16_t)port;
	return port <= UINT16_MAX && (!*end || strcmp(end, "/") == 0) ? 0 : -EINVAL;
}

/* Returns "" for none. */
static const char *read_scheme(const char *text)
{
	if (text_starts_any_case(text, "https://"))
		return "https";
	return text_starts_any_case(text, "http://") ? "http" : "";
}

int port_domain_parse(const char *text, struct port_domain *out_domain, struct error *err)
{
	struct port_domain domain = { 0 };
	const char *scheme = read_scheme(text);
	const char *authority = text + (*scheme ? strlen(scheme) + strlen("://") : 0);
	const char *rest = authority + strcspn(authority, ":/");
	if (read_name(authority, domain.name, NULL) < 0 || (*rest && !*scheme) ||
	    read_port(rest, &domain.port) < 0 ||
	    host_address(domain.name, &(struct in6_addr){ 0 }) ||
	    strlen(domain.name) + PORT_LABEL_SIZE > HOST_SIZE)
		return error_msg(err, EINVAL,
		                 "'%.100s' is neither a name such as sandboxes.example, nor a URL "
		                 "such as https://sandboxes.example:8443",
		                 text);
	memcpy(domain.scheme, scheme, strlen(scheme));
	*out_domain = domain;
	return 0;
}

struct port_origin port_origin_of(const struct port_domain *domain, bool listens_in_tls,
                                  uint16_t listens_on)
{
	bool is_tls = *domain->scheme ? strcmp(domain->scheme, "https") == 0 : listens_in_tls;
	uint16_t port = *domain->scheme ? domain->port : listens_on;
	struct port_origin origin = { is_tls ? "https" : "http" };
	bool is_usual = port == 0 || port == (is_tls ? 443 : 80);
	(void)snprintf(origin.authority, sizeof(origin.authority), is_usual ? "%s" : "%s:%u",
	               domain->name, port);
	return origin;
}

bool port_name_parse(const struct port_domain *domain, const char *host, struct port_name *out_name)
{
	char name[HOST_SIZE];
	if (!host || read_name(host, name, NULL) < 0)
		return false;
	size_t digits = strspn(name, DIGITS), label = strcspn(name, ".");
	if (digits == 0 || name[digits] != '-' || !name[label] ||
	    strcmp(name + label + 1, domain->name) != 0)
		return false;
	*out_name = (struct port_name){ strtoull(name, NULL, 10) };
	if (label - digits == sizeof(out_name->token))
		memcpy(out_name->token, name + digits + 1, sizeof(out_name->token) - 1);
	return true;
}

/* NULL for a name of one label. */
static const char *last_two_labels(const char *name)
{
	const char *last = strrchr(name, '.');
	if (!last)
		return NULL;
	const char *before = memrchr(name, '.', (size_t)(last - name));
	return before ? before + 1 : name;
}

/* No cookie can be for a whole top-level domain. Without the list of public suffixes, this errs on
 * the safe side. */
bool port_domain_shares_cookies(const struct port_domain *domain, const char *host)
{
	char name[HOST_SIZE];
	if (!host || read_name(host, name, NULL) < 0)
		return false;
	const char *ours = last_two_labels(name), *theirs = last_two_labels(domain->name);
	return ours && theirs && strcmp(ours, theirs) == 0;
}
