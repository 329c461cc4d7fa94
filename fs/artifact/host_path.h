/* host_path.h - the path at which a reader on the host can open an artifact, whatever its mode.
 *
 * `host_path` is never stored. It is added whenever a record or an event is read, so it is right
 * after the mount has moved, in a restored store, and on each host of a bucket.
 *
 * `jobs_path` is where this host shows the mount's `jobs/`. If that isn't UTF-8, the field is null.
 */
#pragma once

#include <jansson.h>

#include "fs/base/buffer.h"

/* The name of the read-only view of a job's files, in the job's directory. */
#define VIEW_NAME "files"

/* Sets the field in a record of artifact_describe(). False for no memory. */
bool host_path_add_to_record(const char *jobs_path, json_t *record);

/* Appends whole lines of a job's events, with the field in each `artifact.update`. */
void host_path_add_to_events(const char *jobs_path, const char *job_id, const struct buffer *lines,
                             struct buffer *out);
