/* registry.h - the jobs of a store that are in memory.
 *
 * A job is live from its admission until its final record is committed, and the registry holds a
 * reference to it for that long. A job is active while it has a thread, which may still be
 * delivering a command's output after the job has finished.
 *
 * Ownership: a job that is handed out comes with a reference, for job_release().
 * Locking:   any thread may call, with a job locked too. FUSE threads call, so nothing waits with
 *            the registry locked.
 */
#pragma once

#include "fs/base/error.h"
#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "fs/mount/mount.h"

struct job;

struct job_registry {
	MUTEX(RANK_JOB_REGISTRY) lock; /* Guards the fields below, and every job_registration. */
	pthread_cond_t thread_ended;
	struct list live, active;
	size_t threads;
};

/* The registry's part of a job. */
struct job_registration {
	struct list live_link, active_link;
	size_t threads;
	bool is_running;        /* From its admission until it has finished. */
	uint64_t pid_namespace; /* The inode of the sandbox's pid namespace, or 0. */
	struct sandbox_owner user;
};

void registry_init(struct job_registry *registry);

/* Makes a job live and running. */
void registry_add(struct job *job);
void registry_mark_finished(struct job *job);

/* Takes the job off the live list, if it is there, and drops the registry's reference. The caller
 * must hold a reference of its own. */
void registry_remove(struct job *job);

/* The live job with this volume of artifacts, or NULL. */
struct job *registry_find(struct job_registry *registry, int64_t volume);

/* To visit jobs one at a time: the live or the active job with the lowest volume above `after`, or
 * NULL. */
struct job *registry_next_live(struct job_registry *registry, int64_t after);
struct job *registry_next_active(struct job_registry *registry, int64_t after);

/* Counts the running jobs of one tenant, or of ANY_TENANT. */
size_t registry_count_running(struct job_registry *registry, int64_t tenant);

/* Also notes the job's user. */
void registry_set_pid_namespace(struct job *job, uint64_t pid_namespace);

/* Returns whether a job's sandbox has this pid namespace, and then gives the job's user. */
bool registry_find_user(struct job_registry *registry, uint64_t pid_namespace,
                        struct sandbox_owner *out_user);

/* Starts a thread that holds a reference to the job. The thread's last call is job_leave_thread(),
 * with no lock held, after which the job and the service may be gone. */
MUST_CHECK int job_start_thread(struct job *job, void *(*run)(void *), void *argument,
                                struct error *err);
void job_leave_thread(struct job *job);

/* Returns once no job has a thread. */
void registry_wait_for_threads(struct job_registry *registry);
