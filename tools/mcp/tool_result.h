/* tool_result.h - builds the results that tools send to the model. A function that returns JSON
 * returns NULL for no memory. */
#pragma once

#include "fs/base/wire.h"
#include "tools/mcp/tool_call.h"

/* The largest image that models accept, allowing for base64. */
#define TOOL_RESULT_IMAGE_MAX (3840 * KIB)

/* Returns a JSON string in which each NUL and each byte that isn't UTF-8 is U+FFFD. */
json_t *tool_result_string(const char *bytes, size_t size);

/* Like tool_result_string(), for a string that wire_from_bytes() made. */
json_t *tool_result_string_from_wire(const json_t *bytes);

/* Returns an image's MIME type by its first bytes, or NULL if models can't view the format. */
const char *tool_result_image_type(const struct buffer *bytes);

/* Each returns one item of a result's `content`. */
json_t *tool_result_image(const struct buffer *bytes);
json_t *tool_result_text(json_t *consumed);

/* Returns a whole result that reports a failure. */
json_t *tool_result_error(const char *text);

/* Sets a result that has `fields` both as text and as structured content. Consumes `fields`. */
MUST_CHECK int tool_result_set_structured(json_t *fields, json_t **out_result, struct error *err);

/* Sets a whole result, which it consumes. -ENOMEM if `result` is NULL. */
MUST_CHECK int tool_result_set(json_t *result, json_t **out_result, struct error *err);

/* changed_files.c: what a command did to the artifacts. It reads the job's events from while the
 * command ran, so its cost depends on the number of changes, not of files. */

/* Adds changedFiles to `fields`, and any warnings to `notes`. `done` is the result of the `exec`.
 */
MUST_CHECK int changed_files_describe(struct tool_call *call, const json_t *done, json_t *fields,
                                      json_t *notes, struct error *err);

/* Appends the first few small images among the changedFiles of `fields` to a result's content. */
void changed_files_add_images(struct tool_call *call, const json_t *fields, json_t *content);
