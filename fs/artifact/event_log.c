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

struct journal {
	struct store *store;
	int64_t job;

	pthread_mutex_t lock; /* held until a run is submitted, so that runs commit in order */
	struct event_mark end;
	struct buffer followers; /* of int */
};

struct journal *journal_new(struct store *store, int64_t job)
{
	struct journal *journal = calloc(1, sizeof(*journal));
	if (journal)
		*journal = (struct journal){ store, job };
	return journal;
}

int journal_resume(struct store *store, int64_t job, struct journal **out_journal,
                   struct error *err)
{
	AUTO_FREE struct journal *journal = journal_new(store, job);
	int rc = journal ? event_rows_end(store, job, &journal->end, err) : error_oom(err);
	if (rc == 0)
		*out_journal = TAKE(journal);
	return rc;
}

void journal_free(struct journal *journal)
{
	if (journal)
		buffer_free(&journal->followers);
	free(journal);
}

static void append_json(struct buffer *lines, const char *before, const json_t *value)
{
	buffer_append(lines, before, strlen(before));
	if (!buffer_append_json(lines, value, EVENT_JSON | JSON_ENCODE_ANY))
		lines->failed = true;
}

void draft_add(struct draft *draft, const char *type, const char *name, json_t *data)
{
	AUTO_JSON json_t *named = name ? json_string(name) : NULL;
	buffer_printf(&draft->tails, "\"type\":\"%s\",\"time\":\"%s\"", type,
	              time_format(clock_wall()).text);
	if (name)
		append_json(&draft->tails, ",\"name\":", named);
	append_json(&draft->tails, ",\"data\":", data);
	buffer_append(&draft->tails, "}\n", 2);
	json_decref(data);
}

/* With the journal locked. */
static void put_run(struct journal *journal, const struct buffer *tails, struct batch *batch)
{
	AUTO_BUFFER struct buffer lines = { .failed = tails->failed };
	struct event_mark end = journal->end;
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
	event_rows_put(batch, journal->job, &lines, end);
	journal->end = end;
}

uint64_t journal_submit(struct journal *journal, struct draft *draft)
{
	AUTO_BUFFER struct buffer tails = draft->tails;
	draft->tails = (struct buffer){ 0 };
	if (tails.size == 0 && !tails.failed)
		return store_submit(journal->store, &draft->rows);
	HOLD(&journal->lock);
	put_run(journal, &tails, &draft->rows);
	uint64_t ticket = store_submit(journal->store, &draft->rows);
	BUFFER_EACH (int, follower, &journal->followers)
		eventfd_write(*follower, 1);
	return ticket;
}

void journal_add(struct journal *journal, const char *type, json_t *data)
{
	struct draft draft = { 0 };
	draft_add(&draft, type, NULL, data);
	journal_submit(journal, &draft);
}

void journal_add_with_row(struct journal *journal, const char *type, json_t *data,
                          const struct job_row *row)
{
	struct draft draft = { 0 };
	job_row_add(&draft.rows, row);
	draft_add(&draft, type, NULL, data);
	journal_submit(journal, &draft);
}

uint64_t journal_size(struct journal *journal)
{
	HOLD(&journal->lock);
	return journal->end.offset;
}

int journal_follow(struct journal *journal, int eventfd, struct error *err)
{
	HOLD(&journal->lock);
	if (buffer_append(&journal->followers, &eventfd, sizeof(eventfd)))
		return 0;
	journal->followers.failed = false;
	return error_oom(err);
}

void journal_unfollow(struct journal *journal, int eventfd)
{
	HOLD(&journal->lock);
	for (size_t i = BUFFER_COUNT(&journal->followers, int); i-- > 0;)
		if (BUFFER_ITEMS(&journal->followers, int)[i] == eventfd)
			buffer_splice(&journal->followers, i * sizeof(int), sizeof(int), "", 0);
}

int journal_read(struct store *store, int64_t job, uint64_t *after, struct buffer *out,
                 struct error *err)
{
	AUTO_BUFFER struct buffer run = { 0 };
	struct event_mark end;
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
