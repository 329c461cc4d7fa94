#include "fs/artifact/publisher.h"

#include <string.h>

#include "fs/artifact/internal.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "fs/tree/freeze.h"

#define SUBMIT_BYTES (256 * KIB)

void publisher_queue(struct publisher *publisher, const char *path)
{
	buffer_add_string(&publisher->paths, path);
}

static int gather_paths(struct publisher *publisher, const struct change_batch *change_batch,
                        struct error *err)
{
	for (const char *path = NULL; (path = buffer_next_string(&change_batch->paths, path));)
		if (!artifact_is_ignored(publisher->config.ignore, path))
			publisher_queue(publisher, path);
	struct record_cache *cache = publisher->record_cache;
	int rc =
		change_batch->everything ? record_cache_paths(cache, 0, &publisher->paths, err) : 0;
	if (rc < 0)
		return rc;
	BUFFER_EACH (uint64_t, ino, &change_batch->inos) {
		rc = record_cache_paths(cache, *ino, &publisher->paths, err);
		if (rc < 0)
			return rc;
	}
	rc = publisher->paths.size > 0 ? manifest_watch_refresh(publisher, err) : 0;
	if (rc < 0)
		return rc;
	return publisher->paths.failed ? error_oom(err) : 0;
}

static size_t event_batch_size(const struct event_batch *event_batch)
{
	return event_batch->rows.statements.size + event_batch->tails.size;
}

/* A failed commit needs no handling here: the store retries it, and admits nothing meanwhile. */
static void submit(struct publisher *publisher)
{
	struct store *store = publisher->config.store;
	size_t size = event_batch_size(&publisher->event_batch);
	if (size == 0)
		return;
	uint64_t ticket = event_log_submit(publisher->config.event_log, &publisher->event_batch);
	publisher->backlog = size + (ticket == publisher->ticket ? publisher->backlog : 0);
	publisher->ticket = ticket;
	if (publisher->backlog > store_backlog_max(store) / 2)
		IGNORE_RESULT(store_sync(store, NULL));
	record_cache_submitted(publisher->record_cache, ticket);
}

static int compare_paths(const void *one, const void *other)
{
	return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* One path that fails doesn't keep the others from being published. */
static int build_records(struct publisher *publisher, struct error *err)
{
	AUTO_BUFFER struct buffer order = { 0 };
	for (const char *path = NULL; (path = buffer_next_string(&publisher->paths, path));)
		buffer_append(&order, &path, sizeof(path));
	if (order.size == 0 || order.failed)
		return order.failed ? error_oom(err) : 0;
	const char **paths = BUFFER_ITEMS(&order, const char *);
	size_t count = BUFFER_COUNT(&order, const char *);
	qsort(paths, count, sizeof(*paths), compare_paths);

	int result = 0;
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || strcmp(paths[i], paths[i - 1]) != 0) {
			int rc = publisher_build_record(publisher, paths[i],
			                                result == 0 ? err : NULL);
			result = result ?: rc;
		}
		if (event_batch_size(&publisher->event_batch) >= SUBMIT_BYTES)
			submit(publisher);
	}
	return result;
}

static bool is_flushing(struct publisher *publisher)
{
	HOLD(&publisher->lock);
	return publisher->flush_waiters > 0;
}

static void run_cycle(struct publisher *publisher, struct change_batch *change_batch)
{
	struct error err;
	record_cache_set_volume(publisher->record_cache, &change_batch->volume);
	provenance_begin_cycle(publisher, is_flushing(publisher));
	int gathered = gather_paths(publisher, change_batch, &err);
	int rc = build_records(publisher, gathered == 0 ? &err : NULL);
	submit(publisher);
	for (const char *path = NULL; (path = buffer_next_string(&publisher->paths, path));)
		change_batch->paths_examined++;
	buffer_free(&publisher->paths);

	HOLD(&publisher->lock);
	publisher->counts = record_cache_counts(publisher->record_cache);
	if (gathered < 0 || rc < 0) {
		log_line("publish the files of job %s: %s", publisher->config.job_id, err.text);
		publisher->failure = err;
	}
}

static void *run_publisher(void *argument)
{
	struct publisher *publisher = argument;
	struct volume *volume = publisher->config.volume;
	pthread_setname_np(pthread_self(), "publisher");
	for (struct change_batch change_batch; change_queue_take(volume, &change_batch);) {
		run_cycle(publisher, &change_batch);
		change_queue_mark_published(volume, &change_batch,
		                            record_cache_take_replaced(publisher->record_cache));
	}
	return NULL;
}

static void publisher_free(struct publisher *publisher)
{
	for (size_t i = 0; i < RECENT_COMMANDS; i++)
		free(publisher->commands[i].text);
	json_decref(publisher->source_hashes);
	json_decref(publisher->missing_sources);
	stored_record_free(&publisher->inherited_manifest);
	manifest_free(publisher->manifest);
	buffer_free(&publisher->paths);
	record_cache_free(publisher->record_cache);
	free(publisher);
}

int publisher_start(const struct publisher_config *config, struct publisher **out_publisher,
                    struct error *err)
{
	struct publisher *publisher = calloc(1, sizeof(*publisher));
	if (!publisher)
		return error_oom(err);
	*publisher = (struct publisher){
		.config = *config,
		.record_cache = record_cache_new(config->store),
		.manifest_blob = MANIFEST_IS_ABSENT,
		.source_hashes = json_object(),
		.missing_sources = json_object(),
	};
	change_queue_open(config->volume);
	if (config->allow_extensions) /* The files that the job starts with had another policy. */
		change_queue_add_all(config->volume);
	int code = ENOMEM;
	if (publisher->record_cache && publisher->source_hashes && publisher->missing_sources)
		code = pthread_create(&publisher->thread, NULL, run_publisher, publisher);
	if (code) {
		change_queue_close(config->volume);
		publisher_free(publisher);
		return error_set(err, code, "start a thread");
	}
	*out_publisher = publisher;
	return 0;
}

void publisher_stop(struct publisher *publisher)
{
	if (!publisher)
		return;
	change_queue_close(publisher->config.volume);
	pthread_join(publisher->thread, NULL);
	manifest_watch_finish(publisher);
	submit(publisher);
	publisher_free(publisher);
}

/* After a failure, every path gets another try. */
static void begin_flush(struct publisher *publisher)
{
	HOLD(&publisher->lock);
	publisher->flush_waiters++;
	if (publisher->failure.code)
		change_queue_add_all(publisher->config.volume);
	publisher->failure.code = 0;
}

static int end_flush(struct publisher *publisher, struct error *err)
{
	HOLD(&publisher->lock);
	publisher->flush_waiters--;
	const struct error *failure = &publisher->failure;
	return failure->code ? error_msg(err, failure->code, "%s", failure->text) : 0;
}

int publisher_flush(struct publisher *publisher, struct error *err)
{
	int finalized = volume_finalize_files(publisher->config.volume, err);
	begin_flush(publisher);
	volume_wait_published(publisher->config.volume, true, NEVER);
	int rc = end_flush(publisher, finalized == 0 ? err : NULL);
	return finalized ?: rc;
}

struct change_counts publisher_counts(struct publisher *publisher)
{
	HOLD(&publisher->lock);
	return publisher->counts;
}
