#include "runner/api/e2b/files/watchers.h"

#include <string.h>

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/base/text.h"
#include "runner/job/lifecycle/lifetime.h"

struct e2b_watchers {
	struct jobs *jobs;
	MUTEX(RANK_E2B_WATCHERS) lock; /* Guards the list and its watchers. */
	struct list all;
};

struct watcher {
	struct list link;
	struct catalog_entry job;
	struct watcher_id id;
	struct file_watch *watch;
	struct error failure; /* Its code is 0 for none. */
};

#define WATCHER_OF(each) CONTAINER_OF(each, struct watcher, link)

static void watcher_free(struct watcher *watcher)
{
	list_remove(&watcher->link);
	file_watch_close(watcher->watch);
	free(watcher);
}

struct e2b_watchers *watchers_new(struct jobs *jobs)
{
	struct e2b_watchers *watchers = calloc(1, sizeof(*watchers));
	if (watchers) {
		watchers->jobs = jobs;
		list_init(&watchers->all);
	}
	return watchers;
}

void watchers_free(struct e2b_watchers *watchers)
{
	if (!watchers)
		return;
	LIST_EACH (each, &watchers->all)
		watcher_free(WATCHER_OF(each));
	free(watchers);
}

/* Removes the watchers of ended sandboxes, and returns how many watchers `job` has. */
static size_t remove_ended(struct e2b_watchers *watchers, const struct catalog_entry *job)
{
	ASSERT_HELD(&watchers->lock);
	size_t count = 0;
	LIST_EACH (each, &watchers->all) {
		struct watcher *watcher = WATCHER_OF(each);
		count += watcher->job.volume == job->volume;
		if (jobs_get_lifetime(watchers->jobs, &watcher->job, &(struct job_lifetime){ 0 },
		                      NULL) < 0)
			watcher_free(watcher);
	}
	return count;
}

int watchers_add(struct e2b_watchers *watchers, const struct catalog_entry *job,
                 struct file_watch *watch, struct watcher_id *out_id, struct error *err)
{
	HOLD(&watchers->lock);
	bool has_room = remove_ended(watchers, job) < WATCHERS_MAX;
	struct watcher *watcher = has_room ? malloc(sizeof(*watcher)) : NULL;
	if (!watcher) {
		file_watch_close(watch);
		return has_room ? error_oom(err)
		                : error_msg(err, EAGAIN,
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

static int find(struct e2b_watchers *watchers, const struct catalog_entry *job, const char *id,
                struct watcher **out_watcher, struct error *err)
{
	LIST_EACH (each, &watchers->all) {
		if (WATCHER_OF(each)->job.volume == job->volume &&
		    strcmp(WATCHER_OF(each)->id.text, id) == 0) {
			*out_watcher = WATCHER_OF(each);
			return 0;
		}
	}
	return error_msg(err, ENOENT, "the sandbox has no watcher '%.100s'", id);
}

int watchers_read_events(struct e2b_watchers *watchers, const struct catalog_entry *job,
                         const char *id, struct file_event_visitor visitor, struct error *err)
{
	HOLD(&watchers->lock);
	struct watcher *watcher;
	int rc = find(watchers, job, id, &watcher, err);
	if (rc < 0)
		return rc;
	struct error why;
	rc = watcher->failure.code ? 0 : file_watch_next(watcher->watch, visitor, &why);
	if (rc < 0)
		watcher->failure = why;
	return watcher->failure.code
	               ? error_msg(err, watcher->failure.code, "%s", watcher->failure.text)
	               : rc;
}

int watchers_remove(struct e2b_watchers *watchers, const struct catalog_entry *job, const char *id,
                    struct error *err)
{
	HOLD(&watchers->lock);
	struct watcher *watcher;
	int rc = find(watchers, job, id, &watcher, err);
	if (rc == 0)
		watcher_free(watcher);
	return rc;
}
