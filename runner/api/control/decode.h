/* decode.h - turns the messages `run` and `exec` (see protocol.h) into requests for a job or a
 * command.
 *
 * Ownership: start with a zeroed struct decoded_request, and end it with decoded_request_free(),
 *            after a failure too. It points into itself, so don't copy it.
 */
#pragma once

#include "runner/image/template.h"
#include "runner/job/command/command.h"

struct decoded_request {
	struct job_request job; /* without its caller */
	struct command_request command;

	/* What `job` and `command` point to. */
	struct job_spec spec;
	char **argv, **env;
	char *workdir, *user, *term;
};

/* Decodes a `run` into `job`, and an `exec` into `command`. */
MUST_CHECK int decode_job(const json_t *message, struct decoded_request *decoded,
                          struct error *err);
MUST_CHECK int decode_command(const json_t *message, struct decoded_request *decoded,
                              struct error *err);

/* After decode_job(): switches to the template `name`, which someone less trusted has chosen; NULL
 * changes nothing. The template must be the message's own, or one of its `allowed_templates`. If
 * the message has no template, one that gives nothing but a root file system is allowed too. */
MUST_CHECK int decode_template_choice(const json_t *message, const char *name,
                                      const struct templates *templates,
                                      struct decoded_request *decoded, struct error *err);

/* Decodes a message's `policy` into spec.policy. */
MUST_CHECK int decode_policy(const json_t *policy, struct decoded_request *decoded,
                             struct error *err);
void decoded_request_free(struct decoded_request *decoded);

struct terminal_size decode_terminal_size(const json_t *message);

/* Decodes a field of any message into a string to free. Without the field, *out_bytes stays. */
MUST_CHECK int decode_bytes(const json_t *message, const char *key, char **out_bytes,
                            struct error *err);
