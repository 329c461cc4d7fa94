/* fstab.c - `jobfs STORE DIR -o OPTIONS`, which is how mount(8) calls the program of a file
 * system of the type fuse.jobfs. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/api/control/location.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"

/* Whether a mount option can be ignored, because it asks for nothing that the mount lacks.
 * mount.fuse adds `dev` and `suid` by itself, so those two say nothing about the fstab line. */
static bool is_harmless(const char *option)
{
	static const char *const harmless[] = {
		"rw",      "exec",     "dev",        "nodev",    "suid",   "nosuid",
		"noatime", "relatime", "nodiratime", "lazytime", "nofail",
	};
	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		if (strcmp(option, harmless[i]) == 0)
			return true;
	return false;
}

static int check_options(struct invocation *call, const char *key, const char *list,
                         struct error *err)
{
	AUTO_FREE char *copy = strdup(list);
	if (!copy)
		return error_oom(err);
	for (char *rest = copy, *option; (option = strsep(&rest, ","));)
		if (!is_harmless(option))
			return error_msg(
				err, EINVAL,
				"a store can't be mounted with '%.100s': see fstab in jobfsd(8)",
				option);
	return 0;
}

static int mount_at(const char *store, const char *path, struct error *err)
{
	json_t *request = json_pack("{s:s, s:o}", "op", "mount", "path", wire_from_bytes(path));
	return request_make(store, request, NULL, NULL, err);
}

/* Stops the daemon of an unmounted store. A daemon outlives umount(8) for a moment, and for as long
 * as a job or a bind holds the mount. */
static int stop_unmounted_daemon(const char *store, struct error *err)
{
	AUTO_JSON json_t *status = NULL;
	int rc = request_make(store, json_pack("{s:s}", "op", "status"), NULL, &status, err);
	if (rc < 0)
		return rc;
	if (json_get_integer(status, "running_jobs") > 0)
		return error_msg(err, EBUSY,
		                 "the store '%s' was unmounted under jobs that still run: wait for "
		                 "them, or end them with `jobfs stop`",
		                 store);
	return request_stop_daemon(store, false, err);
}

static int mount_store(const struct invocation *call, struct error *err)
{
	const char *store = call->operands[0];
	AUTO_FREE char *path = NULL;
	int rc = location_absolute(call->operands[1], &path, err) ?: mount_at(store, path, err);
	if ((rc == -ENOTCONN || rc == -ECONNRESET) && !location_has_service(store))
		rc = stop_unmounted_daemon(store, err) ?: mount_at(store, path, err);
	return rc;
}

static const struct option_spec options[] = {
	{ "-o", "OPTIONS", "those of the line in /etc/fstab", check_options },
	{ 0 },
};

const struct cli_command cmd_fstab = {
	.name = "",
	.operands = "STORE DIR",
	.summary = "Mount a store, as a line of the type fuse.jobfs in /etc/fstab asks",
	.options = options,
	.min_operands = 2,
	.max_operands = 2,
	.run = mount_store,
};
