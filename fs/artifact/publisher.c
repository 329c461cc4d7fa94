#include "fs/artifact/publisher.h"

#include <string.h>

#include "fs/artifact/internal.h"
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/log.h"
#include "fs/tree/freeze.h"

#define SUBMIT_FROM (256 * KIB)

void publisher_queue(struct publisher *publisher, const char *path)
{
	buffer_add_string(&publisher->paths, path);
}

static int gather_paths(struct publisher *publisher, const struct bulletin *bulletin,
                        struct error *err)
{
	for (const char *path = NULL; (path = buffer_next_string(&bulletin->paths, path));)
		if (!artifact_is_ignored(publisher->config.ignore, path))
			publisher_queue(publisher, path);
	int rc = bulletin->everything ? ledger_paths(publisher->ledger, 0, &publisher->paths, err)
	                              : 0;
	BUFFER_EACH (uint64_t, ino, &bulletin->inos)
		rc = rc ?: ledger_paths(publisher->ledger, *ino, &publisher->paths, err);
	if (rc == 0 && publisher->paths.size > 0)
		rc = annotations_refresh(publisher, err);
	return rc ?: publisher->paths.failed ? error_oom(err) : 0;
}

static size_t draft_size(const struct draft *draft)
{
	return draft->rows.statements.size + draft->tails.size;
}

/* A failed commit is tried again by the store, which admits nothing meanwhile. */
static void submit(struct publisher *publisher)
{
	struct store *store = publisher->config.store;
	size_t size = draft_size(&publisher->draft);
	if (size == 0)
		return;
	uint64_t ticket = journal_submit(publisher->config.journal, &publisher->draft);
	publisher->backlog = size + (ticket == publisher->ticket ? publisher->backlog : 0);
	publisher->ticket = ticket;
	if (publisher->backlog > store_backlog_max(store) / 2)
		IGNORE_RESULT(store_sync(store, NULL));
	ledger_submitted(publisher->ledger, ticket);
}

static int by_path(const void *one, const void *other)
{
	return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* One path that fails doesn't keep the others from being published. */
static int appraise_paths(struct publisher *publisher, struct error *err)
{
	AUTO_BUFFER struct buffer order = { 0 };
	for (const char *path = NULL; (path = buffer_next_string(&publisher->paths, path));)
		buffer_append(&order, &path, sizeof(path));
	if (order.size == 0 || order.failed)
		return order.failed ? error_oom(err) : 0;
	const char **paths = BUFFER_ITEMS(&order, const char *);
	size_t count = BUFFER_COUNT(&order, const char *);
	qsort(paths, count, sizeof(*paths), by_path);

	int result = 0;
	for (size_t i = 0; i < count; i++) {
		if (i == 0 || strcmp(paths[i], paths[i - 1]) != 0) {
			int rc = appraise_path(publisher, paths[i], result == 0 ? err : NULL);
			result = result ?: rc;
		}
		if (draft_size(&publisher->draft) >= SUBMIT_FROM)
			submit(publisher);
	}
	return result;
}

static bool is_flushing(struct publisher *publisher)
{
	HOLD(&publisher->lock);
	return publisher->flushers > 0;
}

static void run_cycle(struct publisher *publisher, struct bulletin *bulletin)
{
	struct error err;
	ledger_turn_to(publisher->ledger, &bulletin->volume);
	provenance_begin_cycle(publisher, is_flushing(publisher));
	int gathered = gather_paths(publisher, bulletin, &err);
	int rc = appraise_paths(publisher, gathered == 0 ? &err : NULL);
	submit(publisher);
	for (const char *path = NULL; (path = buffer_next_string(&publisher->paths, path));)
		bulletin->looked_at++;
	buffer_free(&publisher->paths);

	HOLD(&publisher->lock);
	publisher->counts = ledger_counts(publisher->ledger);
	if (gathered < 0 || rc < 0) {
		log_line("publish the files of job %s: %s", publisher->config.job_id, err.text);
		publisher->failure = err;
	}
}

static void *run(void *argument)
{
	struct publisher *publisher = argument;
	struct volume *volume = publisher->config.volume;
	pthread_setname_np(pthread_self(), "publisher");
	for (struct bulletin bulletin; news_take(volume, &bulletin);) {
		run_cycle(publisher, &bulletin);
		news_published(volume, &bulletin, ledger_take_replaced(publisher->ledger));
	}
	return NULL;
}

static void publisher_free(struct publisher *publisher)
{
	for (size_t i = 0; i < RECENT_COMMANDS; i++)
		free(publisher->commands[i].text);
	json_decref(publisher->source_hashes);
	json_decref(publisher->unsourced);
	stored_record_free(&publisher->inherited_manifest);
	manifest_free(publisher->manifest);
	ledger_free(publisher->ledger);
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
		.ledger = ledger_new(config->store),
		.manifest_blob = MANIFEST_IS_ABSENT,
		.source_hashes = json_object(),
		.unsourced = json_object(),
	};
	news_begin(config->volume);
	if (config->allow_extensions) /* the files that it starts with had another policy */
		news_doubt_everything(config->volume);
	int code = publisher->ledger && publisher->source_hashes && publisher->unsourced
	                   ? pthread_create(&publisher->thread, NULL, run, publisher)
	                   : ENOMEM;
	if (code) {
		news_end(config->volume);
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
	news_end(publisher->config.volume);
	pthread_join(publisher->thread, NULL);
	annotations_finish(publisher);
	submit(publisher);
	publisher_free(publisher);
}

/* What failed before gets another try. */
static void begin_flush(struct publisher *publisher)
{
	HOLD(&publisher->lock);
	publisher->flushers++;
	if (publisher->failure.code)
		news_doubt_everything(publisher->config.volume);
	publisher->failure.code = 0;
}

static int end_flush(struct publisher *publisher, struct error *err)
{
	HOLD(&publisher->lock);
	publisher->flushers--;
	const struct error *failure = &publisher->failure;
	return failure->code ? error_say(err, failure->code, "%s", failure->text) : 0;
}

int publisher_flush(struct publisher *publisher, struct error *err)
{
	int settled = volume_settle(publisher->config.volume, err);
	begin_flush(publisher);
	volume_catch_up(publisher->config.volume, true, NEVER);
	int rc = end_flush(publisher, settled == 0 ? err : NULL);
	return settled ?: rc;
}

struct change_counts publisher_counts(struct publisher *publisher)
{
	HOLD(&publisher->lock);
	return publisher->counts;
}
