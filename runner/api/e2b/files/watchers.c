#include "runner/api/e2b/files/watchers.h"

#include <string.h>

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/text.h"
#include "runner/job/lifecycle/lifetime.h"

struct watchers {
	struct jobs *jobs;
	pthread_mutex_t lock; /* taken before the job service's */
	struct list all;
};

struct watcher {
	struct list link;
	struct catalog_entry job;
	struct watcher_id id;
	struct watch *watch;
	struct error failure; /* code 0 for none */
};

#define WATCHER_OF(each) CONTAINER_OF(each, struct watcher, link)

static void watcher_free(struct watcher *watcher)
{
	list_remove(&watcher->link);
	watch_close(watcher->watch);
	free(watcher);
}

struct watchers *watchers_new(struct jobs *jobs)
{
	struct watchers *watchers = calloc(1, sizeof(*watchers));
	if (watchers) {
		watchers->jobs = jobs;
		list_init(&watchers->all);
	}
	return watchers;
}

void watchers_free(struct watchers *watchers)
{
	if (!watchers)
		return;
	LIST_EACH (each, &watchers->all)
		watcher_free(WATCHER_OF(each));
	free(watchers);
}

/* Returns how many that job has. */
static size_t forget_ended(struct watchers *watchers, const struct catalog_entry *job)
{
	size_t count = 0;
	LIST_EACH (each, &watchers->all) {
		struct watcher *watcher = WATCHER_OF(each);
		count += watcher->job.volume == job->volume;
		if (jobs_tenure(watchers->jobs, &watcher->job, &(struct tenure){ 0 }, NULL) < 0)
			watcher_free(watcher);
	}
	return count;
}

int watchers_add(struct watchers *watchers, const struct catalog_entry *job, struct watch *watch,
                 struct watcher_id *out_id, struct error *err)
{
	HOLD(&watchers->lock);
	bool has_room = forget_ended(watchers, job) < WATCHERS_MAX;
	struct watcher *watcher = has_room ? malloc(sizeof(*watcher)) : NULL;
	if (!watcher) {
		watch_close(watch);
		return has_room ? error_oom(err)
		                : error_say(err, EAGAIN,
		                            "the sandbox has %d watchers, which is the limit",
		                            WATCHERS_MAX);
	}
	*watcher = (struct watcher){ .job = *job, .watch = watch };
	text_random(watcher->id.text, sizeof(watcher->id.text));
	list_init(&watcher->link);
	list_push(&watchers->all, &watcher->link);
	*out_id = watcher->id;
	return 0;
}

static int find(struct watchers *watchers, const struct catalog_entry *job, const char *id,
                struct watcher **out_watcher, struct error *err)
{
	LIST_EACH (each, &watchers->all) {
		if (WATCHER_OF(each)->job.volume == job->volume &&
		    strcmp(WATCHER_OF(each)->id.text, id) == 0) {
			*out_watcher = WATCHER_OF(each);
			return 0;
		}
	}
	return error_say(err, ENOENT, "the sandbox has no watcher '%.100s'", id);
}

int watchers_take(struct watchers *watchers, const struct catalog_entry *job, const char *id,
                  struct change_taker taker, struct error *err)
{
	HOLD(&watchers->lock);
	struct watcher *watcher;
	int rc = find(watchers, job, id, &watcher, err);
	if (rc < 0)
		return rc;
	struct error why;
	rc = watcher->failure.code ? 0 : watch_take(watcher->watch, taker, &why);
	if (rc < 0)
		watcher->failure = why;
	return watcher->failure.code
	               ? error_say(err, watcher->failure.code, "%s", watcher->failure.text)
	               : rc;
}

int watchers_remove(struct watchers *watchers, const struct catalog_entry *job, const char *id,
                    struct error *err)
{
	HOLD(&watchers->lock);
	struct watcher *watcher;
	int rc = find(watchers, job, id, &watcher, err);
	if (rc == 0)
		watcher_free(watcher);
	return rc;
}
