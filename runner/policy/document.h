/* document.h - loads untrusted text as one YAML document of bounded size. Private to the folder.
 *
 * Ownership: free a loaded document with yaml_document_delete().
 */
#pragma once

#include <yaml.h>

#include "fs/base/error.h"

/* These limits are far above any real file. libyaml's time grows with the square of the depth and
 * of the number of anchors. */
enum {
	DOCUMENT_DEPTH_MAX = 32,
	DOCUMENT_NODES_MAX = 10000,
};

/* A text with nothing but comments gives a document without a root. */
MUST_CHECK int document_load(const char *name, const char *text, size_t size,
                             yaml_document_t *out_document, struct error *err);

/* Whether the node is YAML's "no value": nothing at all, `~` or `null`. */
bool document_is_null(const yaml_node_t *node);

/* Puts "name:line:column" before a failure that was already described. Returns rc. */
#define document_wrap_error(err, rc, name, mark)                                                   \
	error_wrap(err, rc, "%s:%zu:%zu", name, (mark).line + 1, (mark).column + 1)

#define document_error(err, name, mark, ...)                                                       \
	({                                                                                         \
		int rc_ = error_msg(err, EINVAL, __VA_ARGS__);                                     \
		document_wrap_error(err, rc_, name, mark);                                         \
	})
