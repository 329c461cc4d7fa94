/* doctor.c - `jobfs doctor`: checks that this machine and the store can run jobs. */
#include "tools/jobfsd/internal.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "fs/base/units.h"
#include "fs/base/wire.h"
#include "fs/mount/mountpoint.h"
#include "fs/store/store.h"
#include "runner/api/control/location.h"
#include "runner/api/control/protocol.h"
#include "runner/sandbox/host/probe.h"
#include "runner/service/settings.h"

static const struct machine_check {
	const char *name;
	int (*probe)(struct buffer *detail, struct error *err);
	bool optional;
} machine_checks[] = {
	{ "fuse", mountpoint_probe_fuse },
	{ "namespaces", probe_namespaces },
	{ "overlayfs", probe_overlay },
	{ "landlock", probe_landlock },
	{ "seccomp", probe_seccomp },
	{ "cgroups", probe_cgroups, .optional = true },
	{ "root", probe_root, .optional = true },
};

static int probe_new_store(const char *path, struct buffer *detail, struct error *err)
{
	AUTO_FREE char *copy = strdup(path);
	if (!copy)
		return error_oom(err);
	char *parent = copy;
	while (access(parent, F_OK) < 0 && errno == ENOENT)
		parent = dirname(parent);
	if (faccessat(AT_FDCWD, parent, W_OK | X_OK, AT_EACCESS) < 0)
		return error_msg(
			err, errno,
			"the store '%s' can't be made in '%s' (%s): name another with --store",
			path, parent, strerror(errno));
	buffer_printf(detail, "%s will be made on first use", path);
	return 0;
}

static int probe_own_store(const char *path, struct buffer *detail, struct error *err)
{
	struct settings settings;
	uint64_t free_bytes = 0;
	int rc = mountpoint_check_store(path, err);
	if (rc == 0)
		rc = store_probe(path, &free_bytes, err);
	if (rc == 0)
		rc = settings_load(path, &settings, err);
	if (rc < 0)
		return rc;
	settings_free(&settings);
	buffer_printf(detail, "%s, with room for %s on its disk", path,
	              size_format(free_bytes).text);
	return 0;
}

static int probe_socket(const char *path)
{
	AUTO_CLOSE int store = open(path, O_PATH | O_CLOEXEC);
	AUTO_CLOSE int client = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = control_address(store);
	return connect(client, (struct sockaddr *)&address, sizeof(address)) < 0 ? -errno : 0;
}

static int probe_store(const char *named, struct buffer *detail, struct error *err)
{
	AUTO_FREE char *path = realpath(named, NULL);
	if (!path)
		return errno == ENOENT ? probe_new_store(named, detail, err)
		                       : error_set(err, errno, "open the store '%s'", named);
	int rc = store_lock_check_owner(path, err);
	if (rc == 0)
		return probe_own_store(path, detail, err);
	if (rc != -EACCES || probe_socket(path) < 0)
		return rc;
	buffer_printf(detail, "%s is another user's, whose daemon you may use", path);
	return 0;
}

static int probe_service(const char *path, struct buffer *detail, struct error *err)
{
	AUTO_FREE char *real = realpath(path, NULL);
	int rc = probe_socket(path);
	if (rc < 0)
		return rc == -EACCES ? location_explain_access_denied(path, err)
		                     : location_explain_no_daemon(real ?: path, err);
	buffer_printf(detail, "serves %s, and you may use it", path);
	return 0;
}

struct doctor_report {
	json_t *checks; /* NULL to print lines instead of JSON. */
	bool failed;
};

static void add_finding(struct doctor_report *report, const char *name, bool optional, int rc,
                        const char *detail)
{
	const char *status = rc == 0 ? "ok" : optional ? "warning" : "failed";
	AUTO_BUFFER struct buffer text = { 0 };
	report->failed |= rc < 0 && !optional;
	if (report->checks)
		json_array_append_new(report->checks,
		                      json_pack("{s:s, s:s, s:s}", "name", name, "status", status,
		                                "detail", text_as_utf8(&text, detail)));
	else
		(void)printf("%-8s %-11s %s\n", status, name, text_for_terminal(&text, detail));
	(void)fflush(stdout); /* The next probe forks, which would duplicate buffered output. */
}

static void check_machine(struct doctor_report *report)
{
	for (size_t i = 0; i < ARRAY_SIZE(machine_checks); i++) {
		const struct machine_check *check = &machine_checks[i];
		AUTO_BUFFER struct buffer detail = { 0 };
		struct error err;
		int rc = check->probe(&detail, &err);
		add_finding(report, check->name, check->optional, rc,
		            rc < 0 ? err.text : buffer_text(&detail));
	}
}

static void check_path(struct doctor_report *report, const char *name, const char *path,
                       int (*probe)(const char *path, struct buffer *detail, struct error *err))
{
	AUTO_BUFFER struct buffer detail = { 0 };
	struct error err;
	int rc = probe(path, &detail, &err);
	add_finding(report, name, false, rc, rc < 0 ? err.text : buffer_text(&detail));
}

int doctor_run(const char *store_path, bool as_json)
{
	AUTO_JSON json_t *checks = as_json ? json_array() : NULL;
	struct doctor_report report = { checks, false };
	bool has_service = location_has_service(store_path);
	/* What this user may do on the machine says nothing about another user's service. */
	if (!has_service || store_lock_check_owner(store_path, NULL) == 0) {
		check_machine(&report);
		check_path(&report, "store", store_path, probe_store);
	}
	if (has_service)
		check_path(&report, "service", store_path, probe_service);

	if (as_json) {
		AUTO_JSON json_t *all =
			json_pack("{s:b, s:O}", "ok", !report.failed, "checks", checks);
		if (json_dumpf(all, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII) < 0 || puts("") < 0)
			return EXIT_FAILURE;
	}
	return report.failed || fflush(stdout) != 0 || ferror(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}
