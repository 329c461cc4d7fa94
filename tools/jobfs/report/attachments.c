#include "tools/jobfs/report/attachments.h"

#include <ctype.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "runner/report/lookup.h"
#include "runner/report/renderer.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"

#define COPIED_MAX GIB
/* Browsers cope with a page of this size. A file counts each time that it is shown. */
#define EMBEDDED_MAX (256 * MIB)
#define EMBEDDED_DOWNLOAD_MAX (8 * MIB)

enum {
	NAME_BYTES_MAX = 200 /* leaves room for a number or an extension */
};

struct attachment_fetch {
	const char *store;
	const json_t *record;
	attachment_data_fn *consume;
	void *context;
	uint64_t size;
};

uint64_t attachments_record_size(const json_t *record)
{
	return (uint64_t)json_get_integer(record, "size_bytes");
}

#define error_changed(err) error_msg(err, EAGAIN, "the job changed it just now: try again")

static int read_stream(void *context, int pipes[3], struct error *err)
{
	struct attachment_fetch *fetch = context;
	for (int rc = 0;; rc = interrupt_check(err)) {
		char bytes[64 * KIB];
		ssize_t got = rc < 0 ? 0 : read(pipes[STDOUT_FILENO], bytes, sizeof(bytes));
		if (got <= 0)
			return got < 0 ? error_set(err, errno, "read from the daemon") : rc;
		fetch->size += (uint64_t)got;
		if (fetch->size > attachments_record_size(fetch->record))
			return error_changed(err);
		rc = fetch->consume(fetch->context, bytes, (size_t)got, err);
		if (rc < 0)
			return rc;
	}
}

int attachments_fetch_artifact(const char *store, const json_t *record, attachment_data_fn *consume,
                               void *context, struct error *err)
{
	/* Ask by path, not by id: `cat` would prefer a file that is named like the id. */
	AUTO_BUFFER struct buffer exact = { 0 };
	const char *hex = json_get_text_or_empty(record, "path_hex");
	const char *path = *hex ? text_unhex(&exact, hex) : json_get_text_or_empty(record, "path");
	struct attachment_fetch fetch = { store, record, consume, context };
	struct reply_handlers handlers = { .streams = read_stream, .context = &fetch };
	json_t *request = json_pack("{s:s, s:s, s:o}", "op", "cat", "job",
	                            json_get_text_or_empty(record, "job_id"), "path",
	                            wire_from_bytes(path ?: ""));
	int rc = request_make_interruptible(store, request, &handlers, NULL, err);
	if (rc == 0 && fetch.size != attachments_record_size(record))
		return error_changed(err);
	if (rc == 0 && strcmp(json_get_text_or_empty(record, "status"), "incomplete") == 0)
		output_message("'%s' is incomplete: its writer was cut off",
		               json_get_text_or_empty(record, "path"));
	return rc;
}

const char *attachments_safe_name(struct buffer *out, const char *name)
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

/* Picks a unique name for a copy. The second chart.png becomes 2+chart.png, which can't clash,
 * since a safe name has no '+'. */
static int choose_name(struct attachments *attachments, const json_t *record, struct buffer *out,
                       struct error *err)
{
	AUTO_BUFFER struct buffer name = { 0 }, key = { 0 };
	for (const char *c =
	             attachments_safe_name(&name, json_get_text_or_empty(record, "filename"));
	     *c; c++)
		buffer_printf(&key, "%c", tolower(*c));
	json_int_t count = json_get_integer(attachments->name_counts, buffer_text(&key));
	buffer_printf(out, "%s/", attachments->folder);
	if (count++ > 0)
		buffer_printf(out, "%lld+", count);
	if (!buffer_printf(out, "%s", buffer_text(&name)) ||
	    json_object_set_new(attachments->name_counts, buffer_text(&key), json_integer(count)) <
	            0)
		return error_oom(err);
	return 0;
}

static int write_bytes(void *fd, const void *bytes, size_t size, struct error *err)
{
	int rc = io_write_all(*(int *)fd, bytes, size);
	return rc < 0 ? error_set(err, -rc, "write") : 0;
}

static int write_copy(void *context, int fd, struct error *err)
{
	const struct attachment_fetch *source = context;
	return attachments_fetch_artifact(source->store, source->record, write_bytes, &fd, err);
}

static int copy_artifact(struct attachments *attachments, const json_t *record, struct error *err)
{
	if (attachments_record_size(record) > COPIED_MAX - attachments->copied)
		return error_msg(err, E2BIG,
		                 "with its %s the report's files would pass %s: use `jobfs export`",
		                 size_format(attachments_record_size(record)).text,
		                 size_format(COPIED_MAX).text);
	attachments->copied += attachments_record_size(record);
	attachments->files = attachments->files ?: json_object();
	attachments->name_counts = attachments->name_counts ?: json_object();
	AUTO_BUFFER struct buffer name = { 0 };
	int rc = choose_name(attachments, record, &name, err);
	if (rc < 0)
		return rc;
	struct attachment_fetch source = { attachments->store, record };
	rc = output_dir_add(attachments->output_dir, name.data, write_copy, &source, err);
	if (rc < 0)
		return rc;
	const char *id = json_get_text_or_empty(record, "artifact_id");
	if (json_object_set_new(attachments->files, id, json_string(name.data)) < 0)
		return error_oom(err);
	return 0;
}

int attachments_add(struct attachments *attachments, const json_t *record, bool is_image,
                    json_t **out_answer, struct error *err)
{
	const char *id = json_get_text_or_empty(record, "artifact_id");
	bool is_copied = json_object_get(attachments->files, id);
	int rc = is_copied ? 0 : copy_artifact(attachments, record, err);
	if (rc < 0)
		return rc;
	uint64_t size = attachments_record_size(record);
	bool is_figure = is_image && report_can_be_figure(record);
	bool is_embedded = size <= EMBEDDED_MAX - attachments->embedded &&
	                   (is_figure || size <= EMBEDDED_DOWNLOAD_MAX);
	if (is_embedded)
		attachments->embedded += size;
	else if (is_figure)
		output_message("'%s' is linked, not shown: the page would hold more than %s",
		               json_get_text_or_empty(record, "path"),
		               size_format(EMBEDDED_MAX).text);

	const char *file = json_get_text_or_empty(attachments->files, id);
	AUTO_JSON json_t *answer =
		report_reference_resolved(record, file, is_figure && is_embedded);
	if (json_object_update_new(answer, json_pack("{s:s, s:b, s:s}", "file", file, "is_embedded",
	                                             is_embedded, "mime_type",
	                                             json_get_text_or_empty(record, "mime_type"))) <
	    0)
		return error_oom(err);
	*out_answer = TAKE(answer);
	return 0;
}

void attachments_free(struct attachments *attachments)
{
	json_decref(attachments->files);
	json_decref(attachments->name_counts);
}

int attachments_load_lookup(struct report_lookup *lookup, const char *store, const char *job,
                            struct error *err)
{
	if (json_object_size(lookup->wanted) == 0)
		return 0;
	struct reply_handlers handlers = { .row = report_lookup_add_record, .context = lookup };
	return request_make(store, json_pack("{s:s, s:s}", "op", "artifacts", "job", job),
	                    &handlers, NULL, err);
}
