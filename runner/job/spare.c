/* Each spare has a thread, which builds it, and in the end takes down what no job has taken. */
#include "runner/job/spare.h"

#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "runner/job/internal.h"
#include "runner/sandbox/vintage.h"

#define SHELF_LIFE (30 * SECOND)

struct spare {
	struct jobs *jobs;
	struct sandbox_spec spec; /* with a policy, groups and an `artifacts` of its own */
	json_t *shape;
	struct catalog_entry berth; /* where the builder finds the volume in the mount */
	struct vintage vintage;
	int built_fd, dismissed_fd; /* eventfds that are never read */

	/* Its thread's until built_fd is readable, and then its claimer's until it is dismissed. */
	struct sandbox *sandbox;
	json_t *attestation;

	struct volume *volume; /* NULL once a job has it */
};

static bool shows_only_system(const struct policy *policy)
{
	for (char **path = policy->read_only; *path; path++)
		if (strcmp(*path, "/usr") != 0)
			return false;
	return !*policy->read_write;
}

/* Building a residence, or entering another directory, would write to the volume. */
static bool is_plain(const struct sandbox_spec *spec)
{
	return spec->grant_count == 0 && spec->space_count == 0 && !spec->rootfs &&
	       !spec->is_residence && strcmp(spec->workdir, ARTIFACTS_PATH) == 0 &&
	       shows_only_system(spec->policy);
}

/* A sandbox's times tell when it was built, which is no other tenant's business. */
static json_t *shape_of(const struct sandbox_spec *spec, int64_t tenant)
{
	return json_pack("[o, I]", sandbox_shape(spec), (json_int_t)tenant);
}

bool spare_is_due(struct jobs *jobs, const struct sandbox_spec *spec, int64_t tenant)
{
	json_t *shape = is_plain(spec) ? shape_of(spec, tenant) : NULL;
	HOLD(&jobs->lock);
	AUTO_JSON json_t *last = jobs->last_shape;
	jobs->last_shape = shape;
	return json_equal(shape, last);
}

static void spare_free(struct spare *spare)
{
	sandbox_destroy(spare->sandbox);
	if (spare->volume)
		volume_discard(spare->volume);
	volume_drop(&spare->volume);
	vintage_end(&spare->vintage);
	close_fd(&spare->built_fd);
	close_fd(&spare->dismissed_fd);
	json_decref(spare->attestation);
	json_decref(spare->shape);
	policy_free((struct policy *)spare->spec.policy);
	free((gid_t *)spare->spec.caller.groups);
	free((char *)spare->spec.artifacts);
	free(spare);
}

static void build(struct spare *spare)
{
	struct jobs *jobs = spare->jobs;
	struct error err;
	if (catalog_add(jobs->berths, &spare->berth) == 0)
		IGNORE_RESULT(sandbox_create(jobs->launcher, &spare->spec, spare->dismissed_fd,
		                             &spare->sandbox, &spare->attestation, &err));
	catalog_remove(jobs->berths, spare->berth.volume);
	eventfd_write(spare->built_fd, 1);
}

/* With the service locked. */
static void withdraw(struct jobs *jobs)
{
	if (jobs->spare)
		eventfd_write(TAKE(jobs->spare)->dismissed_fd, 1);
}

/* Its mounts keep file systems busy, ours too, so it goes as soon as the host's mounts change. */
static void await_dismissal(struct spare *spare)
{
	struct jobs *jobs = spare->jobs;
	struct pollfd waits[] = { { spare->dismissed_fd, POLLIN },
		                  { spare->vintage.alarm, POLLPRI } };
	poll(waits, ARRAY_SIZE(waits), clock_poll_timeout(clock_steady() + SHELF_LIFE));
	pthread_mutex_lock(&jobs->lock);
	if (jobs->spare == spare)
		withdraw(jobs);
	pthread_mutex_unlock(&jobs->lock);
	TEMP_FAILURE_RETRY(poll(waits, 1, -1));
}

static void *keep(void *argument)
{
	struct spare *spare = argument;
	struct jobs *jobs = spare->jobs;
	pthread_setname_np(pthread_self(), "spare");
	build(spare);
	await_dismissal(spare);
	spare_free(spare);

	HOLD(&jobs->lock);
	jobs->spare_threads--;
	pthread_cond_broadcast(&jobs->changed);
	return NULL;
}

static bool copy_spec(struct spare *spare, const struct sandbox_spec *spec, int64_t tenant)
{
	static const struct policy_overrides none = { .timeout = -1, .idle_timeout = -1 };
	struct policy *policy = NULL;
	size_t count = spec->caller.group_count;
	gid_t *groups = calloc(count + 1, sizeof(*groups));
	for (size_t i = 0; groups && i < count; i++)
		groups[i] = spec->caller.groups[i];
	IGNORE_RESULT(policy_override(spec->policy, &none, &policy, NULL));

	spare->spec = *spec;
	spare->spec.job_id = "spare";
	spare->spec.workdir = ARTIFACTS_PATH;
	spare->spec.policy = policy;
	spare->spec.caller.groups = groups;
	spare->spec.artifacts = jobs_place_of(spare->jobs, spare->berth.name, NO_CHECKPOINT);
	if (policy && groups && spare->spec.artifacts)
		spare->shape = shape_of(&spare->spec, tenant);
	return spare->shape != NULL;
}

static bool equip(struct spare *spare, const struct sandbox_spec *spec, int64_t tenant)
{
	spare->built_fd = eventfd(0, EFD_CLOEXEC);
	spare->dismissed_fd = eventfd(0, EFD_CLOEXEC);
	/* No id starts with a dot, and nobody is to guess the rest. */
	spare->berth = (struct catalog_entry){ .name = ".", .tenant = DEFAULT_TENANT };
	text_random(spare->berth.name + 1, sizeof(spare->berth.token));
	if (!vintage_begin(&spare->vintage) || spare->built_fd < 0 || spare->dismissed_fd < 0 ||
	    !copy_spec(spare, spec, tenant) ||
	    volume_reserve(spare->jobs->tree, VOLUME_ARTIFACTS, &spare->volume, NULL) < 0)
		return false;
	spare->berth.volume = volume_id(spare->volume);
	return true;
}

void spare_prepare(struct jobs *jobs, const struct sandbox_spec *spec, int64_t tenant)
{
	if (jobs->spare || jobs->stopping || jobs->mount_held)
		return;
	struct spare *spare = calloc(1, sizeof(*spare));
	if (!spare)
		return;
	spare->jobs = jobs;
	pthread_t thread;
	if (!equip(spare, spec, tenant) || pthread_create(&thread, NULL, keep, spare) != 0) {
		spare_free(spare);
		return;
	}
	pthread_detach(thread);
	jobs->spare = spare;
	jobs->spare_threads++;
}

struct spare *spare_claim(struct jobs *jobs)
{
	return TAKE(jobs->spare);
}

struct volume *spare_take_volume(struct spare *spare)
{
	return TAKE(spare->volume);
}

static bool await_built(const struct spare *spare, int cancel_fd)
{
	struct pollfd waits[] = { { spare->built_fd, POLLIN }, { cancel_fd, POLLIN } };
	return TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) > 0 && !waits[1].revents;
}

/* An init that has had no request has nothing to say, unless by ending. */
static bool is_alive(const struct sandbox *sandbox)
{
	return sandbox && poll(&(struct pollfd){ sandbox_fd(sandbox), POLLIN }, 1, 0) == 0;
}

bool spare_redeem(struct spare *spare, const struct sandbox_spec *spec, int64_t tenant,
                  int cancel_fd, struct sandbox **out_sandbox, json_t **out_attestation)
{
	AUTO_JSON json_t *shape = shape_of(spec, tenant);
	if (!shape || !json_equal(shape, spare->shape) || !await_built(spare, cancel_fd) ||
	    !is_alive(spare->sandbox) || !vintage_holds(&spare->vintage) ||
	    sandbox_rename(spare->sandbox, spec->job_id, spare->attestation) < 0)
		return false;
	*out_sandbox = TAKE(spare->sandbox);
	*out_attestation = TAKE(spare->attestation);
	return true;
}

void spare_dismiss(struct spare *spare)
{
	if (spare)
		eventfd_write(spare->dismissed_fd, 1);
}

void spares_end(struct jobs *jobs)
{
	HOLD(&jobs->lock);
	withdraw(jobs);
	json_decref(TAKE(jobs->last_shape));
	while (jobs->spare_threads > 0)
		pthread_cond_wait(&jobs->changed, &jobs->lock);
}
