/* redact.c - errors as a caller from outside the host sees them. Such a caller can do nothing about
 * the host's paths and environment, so those go only to the daemon's log. */
#include <string.h>

#include "fs/base/json.h"
#include "fs/base/log.h"
#include "runner/job/internal.h"

void jobs_redact_store_path(const struct jobs *jobs, struct error *err)
{
	const char *path = jobs->config.store_path, *rest = err->text;
	AUTO_BUFFER struct buffer text = { 0 };
	for (const char *at; (at = strstr(rest, path)); rest = at + strlen(path))
		buffer_printf(&text, "%.*s$JOBFS_STORE", (int)(at - rest), rest);
	buffer_printf(&text, "%s", rest);
	(void)snprintf(err->text, sizeof(err->text), "%s", buffer_text(&text));
}

void job_redact_store_path(const struct job *job, struct error *err)
{
	if (job->plan.is_remote)
		jobs_redact_store_path(job->jobs, err);
}

/* Any step of the setup may quote a path, so a remote caller gets none of the cause's text. */
void job_fail_setup(struct job *job, const struct error *cause)
{
	struct error shown = *cause;
	if (job->plan.is_remote && cause->code != ECANCELED) {
		const char *code = json_get_text(job->network.attestation, "reason_code");
		log_line("job %s was refused: %s", job->entry.name, cause->text);
		error_describe(
			&shown, cause->code, false,
			"the job's sandbox couldn't be built (%s): the daemon's log says why",
			code ?: "setup_failed");
	}
	job_fail(job, END_REFUSED, &shown);
}
