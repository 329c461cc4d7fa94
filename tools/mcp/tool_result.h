/* tool_result.h - what a tool gives the model. What returns a pointer gives NULL for no memory. */
#pragma once

#include "fs/base/wire.h"
#include "tools/mcp/tool_call.h"

/* Models take no larger one, once it is in base64. */
#define TOOL_RESULT_IMAGE_MAX (3840 * KIB)

/* A string in which a NUL and each byte that isn't UTF-8 is U+FFFD. The second takes wire bytes. */
json_t *tool_result_string(const char *bytes, size_t size);
json_t *tool_result_string_from_wire(const json_t *bytes);

/* By its first bytes; NULL for any that models can't see. */
const char *tool_result_image_type(const struct buffer *bytes);
json_t *tool_result_image(const struct buffer *bytes);
json_t *tool_result_text(json_t *consumed);

json_t *tool_result_error(const char *text);

/* How a tool ends. The first consumes an object, which it gives both as text and as structure, and
 * the second a whole result. */
MUST_CHECK int tool_result_set_structured(json_t *facts, json_t **out_result, struct error *err);
MUST_CHECK int tool_result_set(json_t *result, json_t **out_result, struct error *err);

/* What a command did to the artifacts, by the job's events while it ran.
 *
 * So it costs what changed, and not what there is.
 */

/* Adds changedFiles to the facts, and to the notes what else there is to say. `done` is the result
 * of the `exec`. */
MUST_CHECK int changed_files_describe(struct tool_call *call, const json_t *done, json_t *facts,
                                      json_t *notes, struct error *err);

/* Appends the first few small images among those files to a result's content. */
void changed_files_add_images(struct tool_call *call, const json_t *facts, json_t *content);
