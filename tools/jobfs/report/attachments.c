#include "tools/jobfs/report/attachments.h"

#include <ctype.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/client/output.h"
#include "runner/report/lookup.h"
#include "runner/report/renderer.h"

#define COPIED_MAX GIB
/* Browsers cope with a page of this size. A file counts each time that it is shown. */
#define EMBEDDED_MAX (256 * MIB)
#define EMBEDDED_DOWNLOAD_MAX (8 * MIB)

enum {
	NAME_BYTES_MAX = 200 /* which leaves room for a number or an ending */
};

struct fetch {
	const char *store;
	const json_t *record;
	bytes_taker *take;
	void *context;
	uint64_t size;
};

uint64_t record_size(const json_t *record)
{
	return (uint64_t)integer_at(record, "size_bytes");
}

#define error_changed(err) error_say(err, EAGAIN, "the job changed it just now: try again")

static int read_stream(void *context, int pipes[3], struct error *err)
{
	struct fetch *fetch = context;
	for (int rc = 0;; rc = interrupt_check(err)) {
		char bytes[64 * KIB];
		ssize_t got = rc < 0 ? 0 : read(pipes[STDOUT_FILENO], bytes, sizeof(bytes));
		if (got <= 0)
			return got < 0 ? error_set(err, errno, "read from the daemon") : rc;
		fetch->size += (uint64_t)got;
		if (fetch->size > record_size(fetch->record))
			return error_changed(err);
		rc = fetch->take(fetch->context, bytes, (size_t)got, err);
		if (rc < 0)
			return rc;
	}
}

int artifact_fetch(const char *store, const json_t *record, bytes_taker *take, void *context,
                   struct error *err)
{
	/* `cat` would prefer a file whose name is this id, so the path it is. */
	AUTO_BUFFER struct buffer exact = { 0 };
	const char *hex = text_or_empty(record, "path_hex");
	const char *path = *hex ? text_unhex(&exact, hex) : text_or_empty(record, "path");
	struct fetch fetch = { store, record, take, context };
	struct receiver receiver = { .streams = read_stream, .context = &fetch };
	json_t *request =
		json_pack("{s:s, s:s, s:o}", "op", "cat", "job", text_or_empty(record, "job_id"),
	                  "path", wire_from_bytes(path ?: ""));
	int rc = request_make_long(store, request, &receiver, NULL, err);
	if (rc == 0 && fetch.size != record_size(record))
		return error_changed(err);
	if (rc == 0 && strcmp(text_or_empty(record, "status"), "incomplete") == 0)
		output_say("'%s' is incomplete: its writer was cut off",
		           text_or_empty(record, "path"));
	return rc;
}

const char *plain_name(struct buffer *out, const char *name)
{
	AUTO_BUFFER struct buffer shown = { 0 };
	const char *start = text_for_terminal(&shown, name);
	if (shown.size > NAME_BYTES_MAX) /* the end has the extension */
		for (start += shown.size - NAME_BYTES_MAX; (*start & 0xc0) == 0x80;)
			start++;
	for (const char *c = start; *c; c++) {
		bool is_plain = !isascii(*c) || isalnum(*c) || (c > start && strchr(".-", *c));
		buffer_append(out, is_plain ? c : "_", 1);
	}
	return buffer_text(out);
}

/* The second chart.png is 2+chart.png, which no plain name can be. */
static int choose_name(struct enclosures *enclosures, const json_t *record, struct buffer *out,
                       struct error *err)
{
	AUTO_BUFFER struct buffer name = { 0 }, key = { 0 };
	for (const char *c = plain_name(&name, text_or_empty(record, "filename")); *c; c++)
		buffer_printf(&key, "%c", tolower(*c));
	json_int_t count = integer_at(enclosures->taken, buffer_text(&key));
	buffer_printf(out, "%s/", enclosures->folder);
	if (count++ > 0)
		buffer_printf(out, "%lld+", count);
	if (!buffer_printf(out, "%s", buffer_text(&name)) ||
	    json_object_set_new(enclosures->taken, buffer_text(&key), json_integer(count)) < 0)
		return error_oom(err);
	return 0;
}

static int write_bytes(void *fd, const void *bytes, size_t size, struct error *err)
{
	int rc = io_write_all(*(int *)fd, bytes, size);
	return rc < 0 ? error_set(err, -rc, "write") : 0;
}

static int fill_copy(void *context, int fd, struct error *err)
{
	const struct fetch *source = context;
	return artifact_fetch(source->store, source->record, write_bytes, &fd, err);
}

static int copy(struct enclosures *enclosures, const json_t *record, struct error *err)
{
	if (record_size(record) > COPIED_MAX - enclosures->copied)
		return error_say(err, E2BIG,
		                 "with its %s the report's files would pass %s: use `jobfs export`",
		                 size_format(record_size(record)).text,
		                 size_format(COPIED_MAX).text);
	enclosures->copied += record_size(record);
	enclosures->files = enclosures->files ?: json_object();
	enclosures->taken = enclosures->taken ?: json_object();
	AUTO_BUFFER struct buffer name = { 0 };
	int rc = choose_name(enclosures, record, &name, err)
	                 ?: bundle_add(enclosures->bundle, name.data, fill_copy,
	                               &(struct fetch){ enclosures->store, record }, err);
	if (rc == 0 && json_object_set_new(enclosures->files, text_or_empty(record, "artifact_id"),
	                                   json_string(name.data)) < 0)
		return error_oom(err);
	return rc;
}

int enclosures_add(struct enclosures *enclosures, const json_t *record, bool is_image,
                   json_t **out_answer, struct error *err)
{
	const char *id = text_or_empty(record, "artifact_id");
	int rc = json_object_get(enclosures->files, id) ? 0 : copy(enclosures, record, err);
	if (rc < 0)
		return rc;
	uint64_t size = record_size(record);
	bool is_figure = is_image && can_be_figure(record);
	bool is_embedded = size <= EMBEDDED_MAX - enclosures->embedded &&
	                   (is_figure || size <= EMBEDDED_DOWNLOAD_MAX);
	if (is_embedded)
		enclosures->embedded += size;
	else if (is_figure)
		output_say("'%s' is linked, not shown: the page would hold more than %s",
		           text_or_empty(record, "path"), size_format(EMBEDDED_MAX).text);

	const char *file = text_or_empty(enclosures->files, id);
	AUTO_JSON json_t *answer = answer_resolved(record, file, is_figure && is_embedded);
	if (json_object_update_new(answer, json_pack("{s:s, s:b, s:s}", "file", file, "is_embedded",
	                                             is_embedded, "mime_type",
	                                             text_or_empty(record, "mime_type"))) < 0)
		return error_oom(err);
	*out_answer = TAKE(answer);
	return 0;
}

void enclosures_free(struct enclosures *enclosures)
{
	json_decref(enclosures->files);
	json_decref(enclosures->taken);
}

int lookup_load(struct lookup *lookup, const char *store, const char *job, struct error *err)
{
	if (json_object_size(lookup->wanted) == 0)
		return 0;
	struct receiver receiver = { .row = lookup_offer, .context = lookup };
	return request_make(store, json_pack("{s:s, s:s}", "op", "artifacts", "job", job),
	                    &receiver, NULL, err);
}
