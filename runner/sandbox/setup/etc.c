/* etc.c - the entries of the sandbox's /etc (see mount_plan.h). */
#include "runner/sandbox/setup/mount_plan.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/text.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/setup/bind_mount.h"
#include "runner/sandbox/setup/etc_paths.h"

enum {
	PATTERN_MATCHES_MAX = 64, /* each costs a mount, and an image chooses how many there are */
	MACHINE_ID_DIGITS = 32,
};

/* Where there is no copy (etc_copy.h), these are bound from the host's root, a template's or an
 * image's. The additions are settings that Debian moved out of a runtime's own directory. */
static const char *const host_patterns[] = {
	ETC_LISTED_PATHS, "/etc/R", "/etc/fonts", "/etc/java-*", "/etc/python3*",
};

/* Debian's /etc/profile resets PATH. */
static const char profile[] =
	"case \":$PATH:\" in *\":$HOME/.local/bin:\"*) ;; *) PATH=$HOME/.local/bin:$PATH ;; esac\n";

/* git won't commit until the host has a name with a dot, to make an address of. */
static const char hosts[] = "127.0.0.1 localhost\n"
			    "::1 localhost ip6-localhost\n" SANDBOX_ADDRESS " " SANDBOX_HOSTNAME
			    ".localdomain " SANDBOX_HOSTNAME "\n";

static const char *const kept_by_sudo[] = {
	PROXY_VARIABLES, NO_PROXY_VARIABLES, CA_BUNDLE_VARIABLES,
	"SYSTEM_WGETRC", "JOBFS_JOB_ID",     "JOBFS_ARTIFACTS",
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
			for (size_t j = 0; j < MIN(found.gl_pathc, PATTERN_MATCHES_MAX); j++)
				add_unless_shown(plan, found.gl_pathv[j]);
		globfree(&found);
	}
}

/* A --copy into /etc gets scratch there, which would hide the rest of the overlay. */
static bool copies_into_etc(const struct sandbox_spec *spec)
{
	for (size_t i = 0; i < spec->grant_count; i++)
		if (spec->grants[i].kind == GRANT_COPY &&
		    path_within(spec->grants[i].target, "/etc"))
			return !sandbox_spec_is_root_writable(spec);
	return false;
}

/* Returns false if the job does without the copy. */
static bool plan_copy(struct mount_plan *plan)
{
	const struct sandbox_spec *spec = plan->spec;
	if (!plan->etc_copy || plan->etc_copy->socket < 0 || spec->rootfs || spec->has_image ||
	    mount_plan_find_covering(plan, "/etc") || copies_into_etc(spec))
		return false;
	struct error err;
	AUTO_CLOSE int tree = etc_copy_open(plan->etc_copy, &err);
	if (tree < 0) {
		error_prepend(&err, "programs may lack their settings, as /etc couldn't be copied");
		plan->entries.failed |= mount_plan_warn(plan, err.text, NULL) < 0;
		return false;
	}
	struct mount_entry *entry =
		mount_plan_add(plan, MOUNT_ENTRY_ETC, NEED_ALWAYS, "/etc", NULL);
	if (entry)
		entry->tree = take_fd(&tree);
	return true;
}

bool mount_plan_etc_has(const struct mount_entry *etc, const char *path)
{
	AUTO_CLOSE int fd = bind_open_path(etc->tree, path, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
	return fd >= 0 || errno != ENOENT;
}

void mount_plan_add_text(struct mount_plan *plan, const char *path, const char *text, mode_t mode)
{
	struct mount_entry *entry =
		mount_plan_add(plan, MOUNT_ENTRY_TEXT, NEED_OPTIONAL, path, text);
	if (entry)
		entry->mode = mode;
}

/* The file is there before sudo is installed, and belongs to no package, so dpkg asks nothing about
 * it. Of sudo's rules the last that matches holds, hence the name. */
static void plan_sudoers(struct mount_plan *plan)
{
	AUTO_BUFFER struct buffer text = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(kept_by_sudo); i++)
		buffer_printf(&text, "Defaults env_keep += %s\n", kept_by_sudo[i]);
	if (plan->spec->allow_sudo)
		buffer_printf(&text, "#%u, #%u ALL=(ALL:ALL) NOPASSWD: ALL\n", plan->spec->user.uid,
		              ACCOUNT_SANDBOX_ID);
	plan->entries.failed |= text.failed;
	mount_plan_add_text(plan, "/etc/sudoers.d/zz-jobfs", buffer_text(&text), 0440);
}

/* With one id, apt can't become _apt to download. A JDK that apt installs gets a link to the job's
 * store, which Java ignores where it dangles. */
static void plan_apt(struct mount_plan *plan)
{
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(&text, "Acquire::https::CAInfo \"" CA_BUNDLE_PATH "\";\n%s",
	              plan->user.id_range ? "" : "APT::Sandbox::User \"root\";\n");
	buffer_printf(&text, "DPkg::Post-Invoke { \"for d in /usr/lib/jvm/*/lib/security "
	                     "/usr/lib/jvm/*/jre/lib/security; do ln -s " CA_STORES_PATH
	                     "/cacerts $d/jssecacerts 2>/dev/null; done; true\"; };\n");
	plan->entries.failed |= text.failed;
	mount_plan_add_text(plan, "/etc/apt/apt.conf.d/99jobfs", buffer_text(&text), 0644);
}

/* Apt and Wget read only the system's bundle, which installing ca-certificates replaces. So they
 * get settings that name the job's. */
static void plan_image_settings(struct mount_plan *plan)
{
	plan_sudoers(plan);
	if (mount_plan_root_has("/etc/profile.d"))
		mount_plan_add_text(plan, "/etc/profile.d/jobfs.sh", profile, 0644);
	if (mount_plan_root_has("/etc/apt"))
		plan_apt(plan);
	mount_plan_add_text(plan, WGETRC_PATH, "ca_certificate = " CA_BUNDLE_PATH "\n", 0644);
}

/* Each sandbox has an id of its own, unless its image has one. */
static void plan_machine_id(struct mount_plan *plan, bool is_whole_image)
{
	static const char path[] = "/etc/machine-id";
	AUTO_CLOSE int fd = is_whole_image ? bind_open_path(AT_FDCWD, path, RESOLVE_IN_ROOT) : -1;
	struct stat status;
	if (fd >= 0 && fstat(fd, &status) == 0 && status.st_size >= MACHINE_ID_DIGITS)
		return;
	char id[MACHINE_ID_DIGITS + 2] = "";
	text_random(id, MACHINE_ID_DIGITS + 1);
	id[MACHINE_ID_DIGITS] = '\n';
	mount_plan_add_text(plan, path, id, 0644);
}

void mount_plan_add_etc(struct mount_plan *plan)
{
	const struct sandbox_spec *spec = plan->spec;
	bool is_whole_image = spec->has_image && mount_plan_shows_overlay(plan);
	if (!is_whole_image) {
		if (!plan_copy(plan))
			plan_host_files(plan);
		mount_plan_add_text(plan, "/etc/nsswitch.conf",
		                    "passwd: files\ngroup: files\nhosts: files dns\n", 0644);
	}
	if (spec->has_image)
		plan_image_settings(plan);
	mount_plan_add_accounts(plan);
	plan_machine_id(plan, is_whole_image);
	mount_plan_add_text(plan, "/etc/hostname", SANDBOX_HOSTNAME "\n", 0644);
	mount_plan_add_text(plan, "/etc/hosts", hosts, 0644);
	/* Resolvers assume 127.0.0.1 without the file, so an offline job is spared the mount. */
	if (spec->networked || is_whole_image || mount_plan_find_covering(plan, "/etc/resolv.conf"))
		mount_plan_add_text(plan, "/etc/resolv.conf", "nameserver 127.0.0.1\n", 0644);
	mount_plan_add(plan, MOUNT_ENTRY_LINK, NEED_OPTIONAL, "/etc/mtab", "/proc/self/mounts");
	mount_plan_add_trust_stores(plan);
}
