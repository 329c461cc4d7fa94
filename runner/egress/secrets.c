#include "runner/egress/secrets.h"

#include <ctype.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/encoding.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/egress/protocol.h"
#include "runner/policy/host.h"

enum {
	SWAPS_MAX = 16, /* in one header or query, which bounds how far a request can grow */
};

struct proxy_secret {
	const char *name;
	char *value;
	json_t *hosts;
};

struct secrets {
	json_t *list; /* owns the names and hosts in `each` */
	size_t count;
	struct proxy_secret each[SECRETS_MAX];
};

/* The context for replacing the placeholders of one header or query. */
struct secret_swap {
	const struct secrets *secrets;
	const char *host;
	bool in_query;
	struct mask *mask;
	struct error *err;
};

int secrets_create(json_t *list, struct secrets **out_secrets, struct error *err)
{
	if (json_array_size(list) > SECRETS_MAX)
		return error_msg(err, E2BIG, "a job can have %d secrets", SECRETS_MAX);
	AUTO_FREE struct secrets *secrets = calloc(1, sizeof(*secrets));
	if (!secrets)
		return error_oom(err);
	for (; secrets->count < json_array_size(list); secrets->count++) {
		struct proxy_secret *secret = &secrets->each[secrets->count];
		json_t *value;
		if (json_unpack(json_array_get(list, secrets->count), "{s:s, s:o, s:o}", "name",
		                &secret->name, "value", &value, "hosts", &secret->hosts) == 0)
			secret->value = wire_to_bytes(value);
		if (!secret->value || strpbrk(secret->value, "\r\n")) {
			for (size_t i = 0; i <= secrets->count; i++)
				free(secrets->each[i].value);
			return error_msg(err, EINVAL, "secret %zu is not one line of text",
			                 secrets->count + 1);
		}
	}
	secrets->list = json_incref(list);
	*out_secrets = TAKE(secrets);
	return 0;
}

static bool is_bound(const struct proxy_secret *secret, const char *host)
{
	for (size_t i = 0; i < json_array_size(secret->hosts); i++) {
		const char *pattern = json_string_value(json_array_get(secret->hosts, i));
		if (pattern && host_matches(pattern, host))
			return true;
	}
	return false;
}

bool secrets_bound_to(const struct secrets *secrets, const char *host)
{
	for (size_t i = 0; i < secrets->count; i++)
		if (is_bound(&secrets->each[i], host))
			return true;
	return false;
}

/* If a placeholder starts at `text`, returns where its secret's name starts; otherwise NULL. A
 * client may have percent-encoded the placeholder's colons. */
static const char *placeholder_name(const char *text)
{
	for (const char *wanted = SECRET_PLACEHOLDER; *wanted; wanted++)
		if (*text == *wanted)
			text++;
		else if (*wanted == ':' && text_starts_any_case(text, "%3A"))
			text += 3;
		else
			return NULL;
	return text;
}

static size_t name_size(const char *name)
{
	size_t size = 0;
	while (isalnum((unsigned char)name[size]) || name[size] == '_')
		size++;
	return size;
}

static int find_secret(const struct secret_swap *swap, const char *name,
                       const struct proxy_secret **out_secret)
{
	int size = (int)name_size(name);
	bool known = false;
	for (size_t i = 0; i < swap->secrets->count; i++) {
		const struct proxy_secret *secret = &swap->secrets->each[i];
		if (strncmp(secret->name, name, (size_t)size) != 0 || secret->name[size])
			continue;
		known = true;
		if (is_bound(secret, swap->host)) {
			*out_secret = secret;
			return 0;
		}
	}
	if (known)
		return error_msg(swap->err, EACCES, "the secret %.*s is not bound to %s", size,
		                 name, swap->host);
	/* The error leaves the name out, which would copy a part of a header or a query into an
	 * event. */
	return error_msg(swap->err, EACCES,
	                 "a placeholder names a secret that this job wasn't given");
}

static bool mask_escaped(struct mask *mask, const char *value, const char *special)
{
	AUTO_BUFFER struct buffer form = { 0 };
	for (; *value; value++) {
		if (strchr(special, *value))
			buffer_append(&form, "\\", 1);
		buffer_append(&form, value, 1);
	}
	return !form.failed && mask_add(mask, buffer_text(&form));
}

/* Appends a secret's value, and adds to the mask each form in which an upstream may repeat it: as
 * it is, percent-encoded, and in either spelling of a JSON string. */
static int write_value(const struct secret_swap *swap, const char *value, struct buffer *out)
{
	AUTO_BUFFER struct buffer encoded = { 0 };
	percent_encode(&encoded, value);
	const char *written = swap->in_query ? buffer_text(&encoded) : value;
	bool done = !encoded.failed && mask_add(swap->mask, value) &&
	            mask_add(swap->mask, buffer_text(&encoded)) &&
	            mask_escaped(swap->mask, value, "\"\\") &&
	            mask_escaped(swap->mask, value, "\"\\/") &&
	            buffer_append(out, written, strlen(written));
	return done ? 0 : error_oom(swap->err);
}

/* Appends `text` with its placeholders replaced, and returns how many there were. */
static int swap_text(const struct secret_swap *swap, const char *text, struct buffer *out)
{
	int count = 0;
	const char *copied = text;
	for (const char *at = text; (at = strchr(at, SECRET_PLACEHOLDER[0]));) {
		const char *name = placeholder_name(at);
		if (!name) {
			at++;
			continue;
		}
		if (++count > SWAPS_MAX)
			return error_msg(swap->err, EACCES,
			                 "a header or a query has more than %d placeholders",
			                 SWAPS_MAX);
		buffer_append(out, copied, (size_t)(at - copied));
		const struct proxy_secret *secret = NULL;
		int rc = find_secret(swap, name, &secret);
		if (rc == 0)
			rc = write_value(swap, secret->value, out);
		if (rc < 0)
			return rc;
		copied = at = name + name_size(name);
	}
	return buffer_append(out, copied, strlen(copied)) ? count : error_oom(swap->err);
}

/* If `value` is Basic credentials with a placeholder, appends them with it replaced and returns 1.
 * Otherwise does nothing and returns 0. */
static int swap_basic(const struct secret_swap *swap, const char *value, struct buffer *out)
{
	static const char scheme[] = "Basic ";
	AUTO_BUFFER struct buffer given = { 0 };
	AUTO_BUFFER struct buffer real = { 0 };
	AUTO_BUFFER struct buffer token = { 0 };
	if (!text_starts_any_case(value, scheme))
		return 0;
	value += strlen(scheme);
	if (!base64_decode(&given, value + strspn(value, " \t")) ||
	    strlen(buffer_text(&given)) != given.size)
		return 0;
	int rc = swap_text(swap, buffer_text(&given), &real);
	if (rc <= 0)
		return rc;
	/* Given a placeholder as the user, a client takes its first colon for the separator. */
	if (!strchr(buffer_text(&real), ':'))
		buffer_append(&real, ":", 1);
	base64_encode(&token, real.data, real.size);
	if (real.failed || token.failed || !buffer_printf(out, "%s%s", scheme, token.data))
		return error_oom(swap->err);
	token.data[strcspn(token.data, "=")] = '\0';
	return mask_add(swap->mask, token.data) ? 1 : error_oom(swap->err);
}

int secrets_swap_header(const struct secrets *secrets, const char *host, const char *value,
                        struct buffer *out, struct mask *mask, struct error *err)
{
	struct secret_swap swap = { secrets, host, false, mask, err };
	int rc = swap_basic(&swap, value, out) ?: swap_text(&swap, value, out);
	return MIN(rc, 0);
}

int secrets_swap_query(const struct secrets *secrets, const char *host, const char *query,
                       struct buffer *out, struct mask *mask, struct error *err)
{
	int rc = swap_text(&(struct secret_swap){ secrets, host, true, mask, err }, query, out);
	return MIN(rc, 0);
}
