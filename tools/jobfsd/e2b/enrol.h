/* enrol.h - making a job known as a sandbox: when made as one, or first named by its token. */
#pragma once

#include "runner/job/job.h"
#include "tools/jobfsd/http/call.h"

struct enrolment {
	bool has_internet;
	const char *request_id; /* may be NULL */
};

/* The job is of the call's tenant, and becomes the call's. One that is known already stays as it
 * is. */
MUST_CHECK int enrol_sandbox(struct call *call, struct job *job, const struct enrolment *how,
                             struct error *err);
