/* settings.h - config.yaml in the store, read once when the daemon starts.
 *
 * Ownership: settings_load() fills your struct and settings_free() releases what it holds.
 */
#pragma once

#include <netdb.h>
#include <sys/types.h>

#include "fs/base/buffer.h"
#include "fs/base/error.h"
#include "fs/bucket/remote.h"
#include "runner/image/template.h"
#include "runner/policy/operator_network.h"
#include "runner/service/port_domain.h"

#define NO_GROUP ((gid_t)-1)

struct settings {
	char *mount_path;              /* absolute; NULL for the default */
	char *jobs_path;               /* absolute; NULL for none */
	gid_t mount_group;             /* NO_GROUP for none */
	gid_t control_group;           /* NO_GROUP for none */
	struct policy *default_policy; /* never NULL: the built-in one if none is named */

	char *listen;             /* HOST:PORT; NULL for no HTTP until `jobfs serve` */
	char *tls_cert, *tls_key; /* for `listen`, as PEM; both or neither are NULL */
	char *policy_dir;         /* absolute; NULL if requests may name no policy file */
	struct port_domain port_domain;

	struct operator_network operator_network;
	struct templates templates;
	char **ignore; /* never NULL: the names of artifacts.ignore, NULL-terminated */
	bool require_hard_landlock;
	bool allow_sudo; /* false keeps no_new_privs on for every job */

	struct job_limits ceilings; /* on what a policy or a request may ask for; 0 for none */

	uint64_t store_bytes;     /* INT64_MAX for the whole disk */
	uint64_t log_bytes;       /* of each stream of a job */
	uint64_t space_bytes;     /* of each space */
	uint64_t history_bytes;   /* of each job's checkpoints */
	uint64_t jobs;            /* running at once */
	uint64_t jobs_per_tenant; /* running at once for one tenant; 0 if it isn't set */
	int64_t retention;        /* of a finished job; 0 for ever */
	struct remote_settings remote;
};

/* A store without config.yaml gives the defaults. Errors read "path:line:column: what is wrong". */
MUST_CHECK int settings_load(const char *store_path, struct settings *out_settings,
                             struct error *err);
void settings_free(struct settings *settings);

/* listen_address.c: checks of a listener's address and certificate, which have no side effects. */

#define DEFAULT_LISTEN "127.0.0.1:8750"

struct listen_address {
	char host[NI_MAXHOST];
	char port[sizeof("65535")];
};

/* Parses HOST:PORT, where an IPv6 address is in brackets; or for loopback, :PORT or PORT. */
MUST_CHECK int listen_address_parse(const char *text, struct listen_address *out_address,
                                    struct error *err);

/* Checks two texts in PEM form: a certificate, which its chain may follow, and its key. */
MUST_CHECK int tls_pair_check(const char *certificate, const char *key, struct error *err);
