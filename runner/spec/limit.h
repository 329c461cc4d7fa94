/* limit.h - the limits of a job, and the one table that describes them.
 *
 * A row of JOB_LIMIT_TABLE gives a limit its member of struct job_limits, its flag, its key in a
 * policy file, in the policy's hash and in the job's record, its ceiling in config.yaml, its field
 * over HTTP, and its entries in the man pages and in OpenAPI. A sandbox's processes get every
 * limit. So a new one needs a row, the code that enforces it, a test, and the manual in docs/.
 *
 * Ownership: nothing here allocates, except for the JSON that it returns.
 * Locking:   none is needed.
 */
#pragma once

#include <jansson.h>

#include "fs/base/error.h"
#include "fs/base/units.h"

enum {
	SANDBOX_PIDS_DEFAULT = 4096 /* ample for a build, too few to exhaust a host */
};

/* Less memory doesn't hold init and a shell. */
#define SANDBOX_MEMORY_MIN (4 * MIB)

#define ROOT_BYTES_DEFAULT (10 * GIB)

/* A row is X(member, key, unit, section of a policy file, ceiling, more of struct limit_def).
 * Policy hashes are stored with jobs and follow the order of the rows, so a new row goes last. */
/* clang-format off */
#define JOB_LIMIT_TABLE(X)                                                                          \
	X(max_bytes, "max_bytes", SIZE, ARTIFACTS, CEILING,                                        \
	  .flag = "--max-bytes", .help = "limit all its files together to 512K, 1GiB...",          \
	  .description = "A quota on all the job's files together. The call that would pass a "    \
	                 "quota fails with EDQUOT.",                                               \
	  .is_always_hashed = true)                                                                \
	X(max_file_bytes, "max_file_bytes", SIZE, ARTIFACTS, CEILING,                              \
	  .flag = "--max-file-bytes", .help = "limit each file",                                   \
	  .description = "A quota on each of the job's files.",                                    \
	  .unlimited = INT64_MAX, .is_always_hashed = true)                                        \
	X(max_files, "max_files", COUNT, ARTIFACTS, CEILING,                                       \
	  .flag = "--max-files", .help = "limit the number of files, directories and links",       \
	  .description = "A quota on the number of the job's files, directories and links.",       \
	  .is_always_hashed = true)                                                                \
	X(scratch_bytes, "scratch", SIZE, LIMITS, CEILING,                                         \
	  .flag = "--scratch", .help = "limit /sandbox, /tmp and /dev/shm",                        \
	  .description = "Limits /sandbox, /tmp and /dev/shm together.",                           \
	  .is_always_hashed = true)                                                                \
	X(timeout, "timeout", DURATION, LIMITS, CEILING,                                           \
	  .flag = "--timeout", .help = "kill the job after 90s, 5m, 2h...; 0 for never",           \
	  .description = "Ends the job after this long.",                                          \
	  .explanation = "They are killed after %s.",                                              \
	  .is_always_hashed = true, .is_top_level_in_http = true)                                  \
	X(memory_bytes, "memory", SIZE, LIMITS, CEILING,                                           \
	  .flag = "--memory", .help = "limit the memory of all its processes",                     \
	  .description = "Limits the memory of all the job's processes together.",                 \
	  .explanation = "They share %s of memory.",                                               \
	  .minimum = SANDBOX_MEMORY_MIN)                                                           \
	X(millicpus, "cpus", CPUS, LIMITS, CEILING,                                                \
	  .flag = "--cpus", .help = "limit them to the time of 0.5, 2... processors",              \
	  .description = "Limits the job's processes together to the time of this many CPUs.",     \
	  .explanation = "They share %s CPUs.",                                                    \
	  .hash_label = "millicpus")                                                               \
	X(pids, "pids", COUNT, LIMITS, CEILING,                                                    \
	  .flag = "--pids", .help = "limit the number of processes and threads",                   \
	  .description = "Limits the number of the job's processes and threads.",                  \
	  .explanation = "There may be %s at once.",                                               \
	  .implicit = SANDBOX_PIDS_DEFAULT)                                                        \
	X(idle_timeout, "idle_timeout", DURATION, LIMITS, NO_CEILING,                              \
	  .flag = "--idle-timeout", .help = "end it when no command has run for this long",        \
	  .description = "Ends the job once no command has run for this long.",                    \
	  .explanation = "The job ends after %s without a command.")                                 \
	X(root_bytes, "root_bytes", SIZE, LIMITS, CEILING,                                         \
	  .flag = "--root-bytes", .help = "limit what it writes to a writable root",               \
	  .description = "A quota on what the job adds to a writable root, or changes there.",     \
	  .explanation = "They may write %s to a writable root.",                                  \
	  .implicit = ROOT_BYTES_DEFAULT)
/* clang-format on */

enum limit_unit {
	LIMIT_UNIT_SIZE,     /* bytes */
	LIMIT_UNIT_COUNT,    /* a number of things */
	LIMIT_UNIT_CPUS,     /* thousandths of a CPU */
	LIMIT_UNIT_DURATION, /* nanoseconds; the only unit in which a user may ask for 0 */
};

#define LIMIT_TYPE_SIZE uint64_t
#define LIMIT_TYPE_COUNT uint64_t
#define LIMIT_TYPE_CPUS uint64_t
#define LIMIT_TYPE_DURATION int64_t
#define LIMIT_MEMBER(member, key, unit, ...) LIMIT_TYPE_##unit member;

/* A value for each limit. 0 is no limit, unless the row sets `unlimited` or `implicit`. */
struct job_limits {
	JOB_LIMIT_TABLE(LIMIT_MEMBER)
};

enum {
	JOB_LIMIT_COUNT = sizeof(struct job_limits) / sizeof(uint64_t)
};

enum limit_section {
	LIMIT_SECTION_ARTIFACTS,
	LIMIT_SECTION_LIMITS,
};

struct limit_def {
	const char *key;
	size_t offset; /* in struct job_limits */
	enum limit_unit unit;
	enum limit_section section; /* of a policy file */

	const char *flag, *help;
	const char *description; /* sentences for the man pages and OpenAPI */
	const char *explanation; /* for `jobfs policy check`, with one %s; may be NULL */

	uint64_t minimum;   /* the least that a request may ask for */
	uint64_t unlimited; /* the value that stands for no limit */
	uint64_t implicit;  /* what is enforced while the value is 0 */

	/* These three keep what earlier releases did. A new row sets none of them. */
	const char *hash_label;    /* the limit's name in that hash, if it isn't `key` */
	bool is_always_hashed;     /* the policy's hash has the limit even if it is 0 */
	bool is_top_level_in_http; /* the field is beside "limits", not in it */

	bool has_ceiling; /* limits.KEY in config.yaml caps the limit */
};

extern const struct limit_def limit_defs[JOB_LIMIT_COUNT];

#define EACH_LIMIT(limit)                                                                          \
	for (const struct limit_def *(limit) = limit_defs; (limit) < limit_defs + JOB_LIMIT_COUNT; \
	     (limit)++)

uint64_t limit_get(const struct job_limits *limits, const struct limit_def *limit);
void limit_set(struct job_limits *limits, const struct limit_def *limit, uint64_t value);

/* Reads a value as a flag spells it: 512K, 0.5, 90s. */
MUST_CHECK int limit_parse(const struct limit_def *limit, const char *text, uint64_t *out_value,
                           struct error *err);
struct short_text limit_format(const struct limit_def *limit, uint64_t value);

/* Every limit as {key: integer}, and back. Encoding returns NULL for no memory. */
json_t *job_limits_encode(const struct job_limits *limits);
struct job_limits job_limits_decode(const json_t *object);

/* The limits that a request puts in the place of its policy's. A zeroed struct has none. */
struct limit_overrides {
	struct job_limits values;
	bool is_set[JOB_LIMIT_COUNT]; /* by row */
};

/* Fails for a value that no request may ask for. */
MUST_CHECK int limit_override(struct limit_overrides *overrides, const struct limit_def *limit,
                              uint64_t value, struct error *err);

/* What a job gets: its policy's limits with the overrides, capped by the operator's ceilings.
 * A ceiling of 0 is none. Any other also holds for a job that asks for no limit. */
struct job_limits job_limits_resolve(const struct job_limits *of_policy,
                                     const struct limit_overrides *overrides,
                                     const struct job_limits *ceilings);
