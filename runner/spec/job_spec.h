/* job_spec.h - what a job is asked to be. The client's flags, a message on the socket and a body
 * over HTTP all become this struct, and the job keeps it. fields.h describes each member.
 *
 * Ownership: a specification owns all that it points to. Start with a zeroed one, which asks for
 *            every default, and end it with job_spec_free(), after a failure too.
 * Locking:   none of its own.
 */
#pragma once

#include "runner/spec/limit.h"
#include "runner/spec/mounts.h"

enum {
	SANDBOX_VARIABLES_MAX = 4096, /* in a command's `env`; each is compared with the others */
	USER_TEXT_MAX = 256,          /* bytes of NAME:GROUP */
	LABELS_MAX = 64,
	LABEL_KEY_MAX = 128,
	LABEL_VALUE_MAX = 4096,
};

/* A policy as a request names it. */
struct policy_source {
	char *name; /* the file's name, for errors; NULL if no policy is named */
	char *text; /* NULL if `name` is that of a built-in policy */
};

/* A yes or no that may be left open. */
enum spec_choice {
	CHOICE_UNSET,
	CHOICE_YES,
	CHOICE_NO,
};

/* Each pointer may be NULL. Each char ** is NULL-terminated, and NULL if it would be empty. */
struct job_spec {
	char *id;         /* by default a new one that sorts by time */
	char *tenant;     /* by default DEFAULT_TENANT_NAME */
	json_t *labels;   /* an object of strings */
	int64_t lifetime; /* counted from when the job runs, as in lifetime.h; 0 for none */
	bool is_trial;    /* the job only tries a policy, and is never "latest" */

	char *template;
	struct policy_source policy;
	struct limit_overrides limits;
	bool is_offline;        /* of its policy's network the job gets only platform egress */
	bool has_private_ports; /* a port's URL isn't enough to open the port */

	char *image;
	enum spec_choice writable_root; /* by default, whether the job has an image */
	char *user;                     /* NAME|UID[:GROUP|GID] */
	char *artifacts_dir;            /* a second path of the artifacts; absolute and canonical */

	/* Without an image or a writable root, a command may still run as a root with no power. */
	bool has_fake_root;
	char *login; /* a name for the policy's user, whose home is then `artifacts_dir` */

	char *from;        /* JOB or JOB@N, whose files the job starts with */
	char **input_jobs; /* JOB[@N][:NAME], shown at /inputs/NAME; NAME is by default the id */
	struct grant *grants;
	size_t grant_count;
	struct sandbox_space *spaces; /* a missing space is made, unless it is read-only */
	size_t space_count;

	char **env;           /* NAME=VALUE, for every command */
	char **secrets;       /* VAR@HOST[,HOST] */
	char **secret_values; /* one for each of `secrets` */
	char *workdir;        /* in the sandbox, or relative to /artifacts */
	bool terminal;        /* every command gets a terminal */
};

/* Leaves the specification zeroed. */
void job_spec_free(struct job_spec *spec);

/* Who may set a field. Each setter may also set the fields of the setters listed after it. */
enum spec_setter {
	SET_BY_DAEMON, /* only the daemon's own code */
	SET_BY_HOST,   /* a caller on the Unix socket */
	SET_BY_HTTP,   /* the holder of an API key */
};

/* What sets a field apart. A field with no trait may be stored, and is compared as it is spelled
 * when MCP asks whether a job was granted what another specification would be. */
enum spec_trait {
	FIELD_SENSITIVE = 1 << 0,   /* its values must never reach the store */
	FIELD_NOT_A_GRANT = 1 << 1, /* it gives the job no access, so it isn't compared */
	FIELD_RESOLVED = 1 << 2,    /* what it resolves to is compared: see grant_hash.c */
};

/* Returns an object with a member for each field that is set and has none of `omitted_traits`, or
 * NULL for no memory. Strings are wire bytes, labels aside. Omit FIELD_SENSITIVE to store it. */
json_t *job_spec_encode(const struct job_spec *spec, unsigned omitted_traits);

/* Fills a zeroed specification from such an object, and checks it. A field that `setter` may not
 * set is -EPERM. Members that are no field are ignored. */
MUST_CHECK int job_spec_decode(const json_t *object, enum spec_setter setter, struct job_spec *spec,
                               struct error *err);

/* Fills a zeroed source from {name, text?}, both wire bytes. */
MUST_CHECK int policy_source_decode(const json_t *object, struct policy_source *source,
                                    struct error *err);
json_t *policy_source_encode(const struct policy_source *source); /* NULL for no memory */
void policy_source_free(struct policy_source *source);

/* Adds NAME=VALUE to an object of labels. */
MUST_CHECK int labels_add(json_t *labels, const char *pair, struct error *err);

/* Checks the number and the sizes of a job's labels, which may be NULL. */
MUST_CHECK int labels_check(const json_t *labels, struct error *err);

/* Checks that a word has the form NAME=VALUE. */
MUST_CHECK int pair_check(const char *pair, struct error *err);

/* Checks the length of a user, which only the job's root can resolve. */
MUST_CHECK int user_check(const char *user, struct error *err);

/* Gives the canonical form of a path at which the artifacts may be shown, which the caller frees.
 */
MUST_CHECK int artifacts_dir_parse(const char *path, char **out_path, struct error *err);

/* How many words a NULL-terminated vector has. The vector may be NULL. */
size_t vector_count(const char *const *vector);

/* Appends a copy of `word` to a vector for wire_vector_free(), which may be NULL so far. */
MUST_CHECK int vector_append(char ***vector, const char *word, struct error *err);

/* Returns a copy of the vectors joined end to end, or NULL for no memory. Each may be NULL. */
char **vector_join(const char *const *const *vectors, size_t count);
