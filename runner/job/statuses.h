/* statuses.h - the names of a job's statuses. They are a macro in a header of their own because
 * the client needs them too, and links nothing of this folder. */
#pragma once

#define JOB_STATUS_NAMES "submitted", "running", "success", "failure", "interrupted"
