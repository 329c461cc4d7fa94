/* statuses.h - a job's statuses, for the client too, which links nothing of this folder. */
#pragma once

#define JOB_STATUS_NAMES "submitted", "running", "success", "failure", "interrupted"
