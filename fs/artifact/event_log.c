#include "fs/artifact/event_log.h"

#include <string.h>
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/lock.h"
#include "fs/base/log.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/store/tables/event_rows.h"

struct event_log {
	struct store *store;
	int64_t job;

	/* Held until a run of events is submitted, so that runs are committed in order. */
	MUTEX(RANK_EVENT_LOG) lock;
	struct event_position end;
	struct buffer followers; /* Eventfds (int). */
};

struct event_log *event_log_new(struct store *store, int64_t job)
{
	struct event_log *event_log = calloc(1, sizeof(*event_log));
	if (event_log)
		*event_log = (struct event_log){ store, job };
	return event_log;
}

int event_log_resume(struct store *store, int64_t job, struct event_log **out_log,
                     struct error *err)
{
	AUTO_FREE struct event_log *event_log = event_log_new(store, job);
	int rc = event_log ? event_rows_end(store, job, &event_log->end, err) : error_oom(err);
	if (rc == 0)
		*out_log = TAKE(event_log);
	return rc;
}

void event_log_free(struct event_log *event_log)
{
	if (event_log)
		buffer_free(&event_log->followers);
	free(event_log);
}

static void append_json(struct buffer *lines, const char *before, const json_t *value)
{
	buffer_append(lines, before, strlen(before));
	if (!buffer_append_json(lines, value, EVENT_JSON | JSON_ENCODE_ANY))
		lines->failed = true;
}

void event_batch_add(struct event_batch *event_batch, const char *type, const char *name,
                     json_t *data)
{
	AUTO_JSON json_t *named = name ? json_string(name) : NULL;
	buffer_printf(&event_batch->tails, "\"type\":\"%s\",\"time\":\"%s\"", type,
	              time_format(clock_wall()).text);
	if (name)
		append_json(&event_batch->tails, ",\"name\":", named);
	append_json(&event_batch->tails, ",\"data\":", data);
	buffer_append(&event_batch->tails, "}\n", 2);
	json_decref(data);
}

/* Gives each event its id, and adds the lines to the batch as one run. */
static void put_run(struct event_log *event_log, const struct buffer *tails, struct batch *batch)
{
	ASSERT_HELD(&event_log->lock);
	AUTO_BUFFER struct buffer lines = { .failed = tails->failed };
	struct event_position end = event_log->end;
	for (const char *tail = buffer_text(tails); *tail && !lines.failed;) {
		size_t size = strcspn(tail, "\n") + 1;
		buffer_printf(&lines, "{\"id\":%llu,", (unsigned long long)++end.id);
		buffer_append(&lines, tail, size);
		tail += size;
	}
	if (lines.failed) {
		log_line("an event of a job was dropped: out of memory");
		return;
	}
	end.offset += lines.size;
	event_rows_put(batch, event_log->job, &lines, end);
	event_log->end = end;
}

uint64_t event_log_submit(struct event_log *event_log, struct event_batch *event_batch)
{
	AUTO_BUFFER struct buffer tails = event_batch->tails;
	event_batch->tails = (struct buffer){ 0 };
	if (tails.size == 0 && !tails.failed)
		return store_submit(event_log->store, &event_batch->rows);
	HOLD(&event_log->lock);
	put_run(event_log, &tails, &event_batch->rows);
	uint64_t ticket = store_submit(event_log->store, &event_batch->rows);
	BUFFER_EACH (int, follower, &event_log->followers)
		eventfd_write(*follower, 1);
	return ticket;
}

void event_log_add(struct event_log *event_log, const char *type, json_t *data)
{
	struct event_batch event_batch = { 0 };
	event_batch_add(&event_batch, type, NULL, data);
	event_log_submit(event_log, &event_batch);
}

void event_log_add_with_row(struct event_log *event_log, const char *type, json_t *data,
                            const struct job_row *row)
{
	struct event_batch event_batch = { 0 };
	job_row_add(&event_batch.rows, row);
	event_batch_add(&event_batch, type, NULL, data);
	event_log_submit(event_log, &event_batch);
}

uint64_t event_log_size(struct event_log *event_log)
{
	HOLD(&event_log->lock);
	return event_log->end.offset;
}

int event_log_follow(struct event_log *event_log, int eventfd, struct error *err)
{
	HOLD(&event_log->lock);
	if (buffer_append(&event_log->followers, &eventfd, sizeof(eventfd)))
		return 0;
	event_log->followers.failed = false;
	return error_oom(err);
}

void event_log_unfollow(struct event_log *event_log, int eventfd)
{
	HOLD(&event_log->lock);
	for (size_t i = BUFFER_COUNT(&event_log->followers, int); i-- > 0;)
		if (BUFFER_ITEMS(&event_log->followers, int)[i] == eventfd)
			buffer_splice(&event_log->followers, i * sizeof(int), sizeof(int), "", 0);
}

int event_log_read(struct store *store, int64_t job, uint64_t *after, struct buffer *out,
                   struct error *err)
{
	AUTO_BUFFER struct buffer run = { 0 };
	struct event_position end;
	int rc = event_rows_past_id(store, job, *after, &run, &end, err);
	if (rc <= 0)
		return rc;
	size_t start = run.size;
	for (uint64_t id = end.id; id > *after && start > 0; id--) {
		const char *newline = memrchr(run.data, '\n', start - 1);
		start = newline ? (size_t)(newline - run.data) + 1 : 0;
	}
	if (!buffer_append(out, run.data + start, run.size - start))
		return error_oom(err);
	*after = end.id;
	return 1;
}
