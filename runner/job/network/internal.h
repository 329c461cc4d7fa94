/* internal.h - a job's egress proxy and the policy in force. See runner/job/internal.h. */
#pragma once

#include "fs/base/lock.h"
#include "runner/job/job.h"
#include "runner/job/network/egress.h"

struct job_network {
	/* Serializes changes of a running job's policy. While the job is being built, only its
	 * thread sets the next three fields. After that they change with this lock and the job's
	 * both held. */
	MUTEX(RANK_JOB_POLICY) policy_lock;
	json_t *attestation;           /* The latest. */
	struct policy *current_policy; /* NULL while the policy of the job's plan is in force. */
	struct egress *egress;         /* NULL until the job has network. */

	size_t port_connections; /* The job's lock guards this. */
};

/* network.c */
MUST_CHECK int job_connect(struct job *job, struct sandbox *sandbox, struct error *err);
void job_disconnect(struct job *job);       /* Once the sandbox is gone. */
struct egress *job_egress(struct job *job); /* Locks the job. The proxy lasts as the job does. */
void job_add_secret_warnings(const struct job *job, json_t *warnings);
