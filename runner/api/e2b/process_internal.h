/* process_internal.h - a process as its thread (process_pump.c) and its set (process.c) share it.
 *
 * The set's lock is taken before the job service's.
 */
#pragma once

#include "fs/base/list.h"
#include "fs/base/lock.h"
#include "runner/api/e2b/process.h"

struct e2b_processes {
	struct jobs *jobs;
	MUTEX(RANK_E2B_PROCESSES)
	lock; /* for all below, the last group of a process, and every hearer */
	pthread_cond_t emptied;
	struct list all; /* that have a thread */
};

struct e2b_process {
	struct e2b_processes *set;
	struct catalog_entry job;
	struct job_command *command;
	json_t *config;
	char *tag;
	bool has_terminal;
	int end_fd;     /* an eventfd that is never read */
	int drained_fd; /* one for its thread: a hearer has taken its frames, or has gone */

	int outputs[2]; /* its thread's own */

	struct list link, subscribers;
	size_t refs, subscriber_count;
	int input;
	pid_t pid; /* 0 until it has started */
	bool has_ended;
};

/* One client that listens. */
struct e2b_subscriber {
	struct list link;
	struct e2b_process *process; /* a reference */
	int fd;                      /* an eventfd */
	struct buffer frames;
	bool is_closed;
	struct error failure; /* code 0 for none */
};

#define SUBSCRIBER_OF(each) CONTAINER_OF(each, struct e2b_subscriber, link)

/* With the lock held. */
void process_unref(struct e2b_process *process);

void process_append_start_event(struct buffer *frames, pid_t pid);
void *process_event_thread(void *argument);
