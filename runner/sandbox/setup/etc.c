/* etc.c - the entries of the sandbox's /etc (see mount_plan.h). */
#include "runner/sandbox/setup/mount_plan.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "runner/sandbox/common/namespaces.h"

/* Shown from the host's or the template's root, where it has them. None is a place for credentials,
 * which rules out the likes of gitconfig, pip.conf, npmrc, maven and ssl/private. */
static const char *const host_patterns[] = {
	/* Finding programs and libraries */
	"/etc/alternatives",
	"/etc/ld.so.cache",
	"/etc/ld.so.conf",
	"/etc/ld.so.conf.d",
	/* Tables */
	"/etc/debian_version",
	"/etc/fonts",
	"/etc/localtime",
	"/etc/mime.types",
	"/etc/os-release",
	"/etc/protocols",
	"/etc/services",
	"/etc/terminfo",
	"/etc/timezone",
	/* Public certificates, as Debian and Fedora keep them */
	"/etc/ssl/certs",
	"/etc/ssl/openssl.cnf",
	"/etc/pki/ca-trust",
	"/etc/pki/tls/certs",
	/* What Debian moved here out of a runtime's own directory */
	"/etc/R",
	"/etc/java-*",
	"/etc/matplotlibrc",
	"/etc/python3*",
};

static const struct {
	const char *path;
	const char *text;
} fixed_files[] = {
	{ "/etc/hostname", SANDBOX_HOSTNAME "\n" },
	/* git won't commit until the host has a name with a dot, to make an address of. */
	{ "/etc/hosts", "127.0.0.1 localhost\n"
	                "::1 localhost ip6-localhost\n" SANDBOX_ADDRESS " " SANDBOX_HOSTNAME
	                ".localdomain " SANDBOX_HOSTNAME "\n" },
	{ "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n" },
};

static void add_unless_shown(struct mount_plan *plan, const char *relative)
{
	char path[PATH_MAX];
	(void)snprintf(path, sizeof(path), "/%s", relative);
	if (!mount_plan_find_covering(plan, path))
		mount_plan_add_host(plan, MOUNT_ENTRY_SYSTEM, path);
}

static void plan_host_files(struct mount_plan *plan)
{
	for (size_t i = 0; i < ARRAY_SIZE(host_patterns); i++) {
		glob_t found = { 0 };
		if (glob(host_patterns[i] + 1, GLOB_NOSORT | GLOB_NOMAGIC, NULL, &found) == 0)
			for (size_t j = 0; j < found.gl_pathc; j++)
				add_unless_shown(plan, found.gl_pathv[j]);
		globfree(&found);
	}
}

/* Optional, because a granted /etc is read-only and may lack a file to lay one of these over. */
static void add_text(struct mount_plan *plan, const char *path, const char *text)
{
	mount_plan_add(plan, MOUNT_ENTRY_TEXT, NEED_OPTIONAL, path, text);
}

/* Every owner but the job's user shows as 65534. */
static void plan_accounts(struct mount_plan *plan)
{
	const struct policy *policy = plan->spec->policy;
	AUTO_BUFFER struct buffer users = { 0 };
	AUTO_BUFFER struct buffer groups = { 0 };
	bool has_home_layout = plan->spec->has_home_layout;
	const char *name = has_home_layout ? HOME_USER_NAME : "sandbox";
	buffer_printf(&users,
	              "root:x:0:0:root:" ROOT_HOME ":%s\n"
	              "%s:x:%u:%u:%s:%s\n"
	              "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n",
	              has_home_layout ? "/bin/bash" : "/usr/sbin/nologin", name, policy->uid,
	              policy->gid, name,
	              has_home_layout ? HOME_USER_DIR ":/bin/bash" : HOME_PATH ":/bin/sh");
	buffer_printf(&groups, "root:x:0:\n%s:x:%u:\nnogroup:x:65534:\n", name, policy->gid);
	plan->entries.failed |= users.failed || groups.failed;
	add_text(plan, "/etc/passwd", buffer_text(&users));
	add_text(plan, "/etc/group", buffer_text(&groups));
}

void mount_plan_add_etc(struct mount_plan *plan)
{
	plan_host_files(plan);
	plan_accounts(plan);
	for (size_t i = 0; i < ARRAY_SIZE(fixed_files); i++)
		add_text(plan, fixed_files[i].path, fixed_files[i].text);
	/* Resolvers assume 127.0.0.1 without the file, so an offline job is spared the mount. */
	if (plan->spec->networked || mount_plan_find_covering(plan, "/etc/resolv.conf"))
		add_text(plan, "/etc/resolv.conf", "nameserver 127.0.0.1\n");
	if (plan->spec->networked)
		mount_plan_add(plan, MOUNT_ENTRY_CA_BUNDLE, NEED_OPTIONAL,
		               "/etc/ssl/certs/ca-certificates.crt", NULL);
	mount_plan_add(plan, MOUNT_ENTRY_LINK, NEED_OPTIONAL, "/etc/mtab", "/proc/self/mounts");
}
