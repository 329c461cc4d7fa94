/* registry.c - the lists of live and active jobs, and the count of their threads. */
#include "runner/job/registry.h"

#include "runner/job/internal.h"

#define LIVE_JOB(link) CONTAINER_OF(link, struct job, registration.live_link)
#define ACTIVE_JOB(link) CONTAINER_OF(link, struct job, registration.active_link)

void registry_init(struct job_registry *registry)
{
	list_init(&registry->live);
	list_init(&registry->active);
}

void registry_add(struct job *job)
{
	struct job_registry *registry = &job->jobs->registry;
	HOLD(&registry->lock);
	list_push(&registry->live, &job_ref(job)->registration.live_link);
	job->registration.is_running = true;
}

void registry_mark_finished(struct job *job)
{
	HOLD(&job->jobs->registry.lock);
	job->registration.is_running = false;
}

void registry_remove(struct job *job)
{
	HOLD(&job->jobs->registry.lock);
	if (list_empty(&job->registration.live_link))
		return;
	list_remove(&job->registration.live_link);
	assert(job->refs > 1);
	job->refs--;
}

struct job *registry_find(struct job_registry *registry, int64_t volume)
{
	HOLD(&registry->lock);
	LIST_EACH (link, &registry->live)
		if (LIVE_JOB(link)->entry.volume == volume)
			return job_ref(LIVE_JOB(link));
	return NULL;
}

/* Returns whichever of `best` and `job` has the lower volume above `after`. `best` may be NULL. */
static struct job *choose_next(struct job *best, struct job *job, int64_t after)
{
	int64_t volume = job->entry.volume;
	return volume > after && (!best || volume < best->entry.volume) ? job : best;
}

struct job *registry_next_live(struct job_registry *registry, int64_t after)
{
	HOLD(&registry->lock);
	struct job *next = NULL;
	LIST_EACH (link, &registry->live)
		next = choose_next(next, LIVE_JOB(link), after);
	return next ? job_ref(next) : NULL;
}

struct job *registry_next_active(struct job_registry *registry, int64_t after)
{
	HOLD(&registry->lock);
	struct job *next = NULL;
	LIST_EACH (link, &registry->active)
		next = choose_next(next, ACTIVE_JOB(link), after);
	return next ? job_ref(next) : NULL;
}

size_t registry_count_running(struct job_registry *registry, int64_t tenant)
{
	HOLD(&registry->lock);
	size_t count = 0;
	LIST_EACH (link, &registry->live) {
		const struct job *job = LIVE_JOB(link);
		count += job->registration.is_running &&
		         (tenant == ANY_TENANT || job->entry.tenant == tenant);
	}
	return count;
}

void registry_set_pid_namespace(struct job *job, uint64_t pid_namespace)
{
	const struct job_row *row = &job->record.row;
	HOLD(&job->jobs->registry.lock);
	job->registration.pid_namespace = pid_namespace;
	job->registration.user =
		(struct sandbox_owner){ row->uid, row->gid, row->root || row->image_name };
}

bool registry_find_user(struct job_registry *registry, uint64_t pid_namespace,
                        struct sandbox_owner *out_user)
{
	HOLD(&registry->lock);
	LIST_EACH (link, &registry->active) {
		const struct job *job = ACTIVE_JOB(link);
		if (job->registration.pid_namespace != pid_namespace)
			continue;
		*out_user = job->registration.user;
		return true;
	}
	return false;
}

static void add_thread(struct job *job)
{
	struct job_registry *registry = &job->jobs->registry;
	HOLD(&registry->lock);
	registry->threads++;
	if (job_ref(job)->registration.threads++ == 0)
		list_push(&registry->active, &job->registration.active_link);
}

int job_start_thread(struct job *job, void *(*run)(void *), void *argument, struct error *err)
{
	pthread_t thread;
	add_thread(job);
	int code = pthread_create(&thread, NULL, run, argument);
	if (code) {
		job_leave_thread(job); /* The caller has a reference, so this frees nothing. */
		return error_set(err, code, "start a thread");
	}
	pthread_detach(thread);
	return 0;
}

/* Freeing a job uses the store, so the thread still counts while it drops its reference. */
void job_leave_thread(struct job *job)
{
	struct job_registry *registry = &job->jobs->registry;
	mutex_lock(&registry->lock);
	if (--job->registration.threads == 0)
		list_remove(&job->registration.active_link);
	mutex_unlock(&registry->lock);
	job_release(job);

	HOLD(&registry->lock);
	if (--registry->threads == 0)
		pthread_cond_broadcast(&registry->thread_ended);
}

void registry_wait_for_threads(struct job_registry *registry)
{
	HOLD(&registry->lock);
	while (registry->threads > 0)
		cond_wait(&registry->thread_ended, &registry->lock);
}
