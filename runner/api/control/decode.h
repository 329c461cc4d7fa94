/* decode.h - the messages `run` and `exec` (see protocol.h) as requests of the job API.
 *
 * Ownership: start with a zeroed `decoded`, and end it with decoded_request_free(). It borrows the
 * message.
 */
#pragma once

#include "fs/base/buffer.h"
#include "runner/image/template.h"
#include "runner/job/command/command.h"

struct decoded_request {
	struct job_request job; /* without its caller */
	struct command_request command;

	/* What those point to. */
	char **argv, **env, **input_args, **secret_args;
	char *workdir, *term, *template, *from, *policy_name, *policy_text;
	struct buffer grants, inputs, spaces, secrets;
};

MUST_CHECK int decode_job(const json_t *message, struct decoded_request *decoded,
                          struct error *err);
MUST_CHECK int decode_command(const json_t *message, struct decoded_request *decoded,
                              struct error *err);
/* After decode_job(): takes a template, if it isn't NULL, that someone less trusted has chosen. It
 * must be the message's own, one of its `allowed_templates`, or only a root where it has none. */
MUST_CHECK int decode_template_choice(const json_t *message, const char *name,
                                      const struct templates *templates,
                                      struct decoded_request *decoded, struct error *err);
/* Of a message's `policy`, into `policy_name` and `policy_text`. */
MUST_CHECK int decode_policy(const json_t *policy, struct decoded_request *decoded,
                             struct error *err);
void decoded_request_free(struct decoded_request *decoded);

struct terminal_size decode_terminal_size(const json_t *message);

/* A field of any message, to free. *out_bytes stays as it is if there is none. */
MUST_CHECK int decode_bytes(const json_t *message, const char *key, char **out_bytes,
                            struct error *err);
