/* etc_accounts.c - the sandbox's /etc/passwd and /etc/group (see mount_plan.h). */
#include "runner/sandbox/setup/mount_plan.h"

#include <string.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/io.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/setup/bind_mount.h"

enum {
	NAME_FIELD = 0, /* in both files */
	ID_FIELD = 2,
};

struct account_files {
	struct buffer passwd, group;
	const char *password; /* the second field of a new entry */
};

static void free_files(struct account_files *files)
{
	buffer_free(&files->passwd);
	buffer_free(&files->group);
}

static bool has_entry(const struct buffer *file, int field, const char *value)
{
	size_t size = strlen(value);
	for (const char *at = buffer_text(file); *at; at += *at == '\n') {
		for (int i = 0; i < field; i++) {
			at += strcspn(at, ":\n");
			at += *at == ':';
		}
		if (strncmp(at, value, size) == 0 && at[size] == ':')
			return true;
		at += strcspn(at, "\n");
	}
	return false;
}

static void end_last_line(struct buffer *file)
{
	if (file->size > 0 && file->data[file->size - 1] != '\n')
		buffer_printf(file, "\n");
}

/* An entry goes last, so an id keeps the first name that it has. */
static void add_user(struct account_files *files, const struct sandbox_account *user)
{
	if (has_entry(&files->passwd, NAME_FIELD, user->name))
		return;
	end_last_line(&files->passwd);
	buffer_printf(&files->passwd, "%s:%s:%u:%u:%s:%s:%s\n", user->name, files->password,
	              user->uid, user->gid, user->name, user->home, user->shell);
}

static void add_group(struct account_files *files, const char *name, uint32_t gid)
{
	if (has_entry(&files->group, NAME_FIELD, name))
		return;
	end_last_line(&files->group);
	buffer_printf(&files->group, "%s:%s:%u:\n", name, files->password, gid);
}

static void add_accounts(struct account_files *files, const struct sandbox_spec *spec)
{
	struct sandbox_account root = account_default(0, 0);
	add_user(files, &root);
	add_group(files, root.name, root.gid);

	char gid[16];
	(void)snprintf(gid, sizeof(gid), "%u", spec->user.gid);
	add_user(files, &spec->user);
	if (!has_entry(&files->group, ID_FIELD, gid))
		add_group(files, spec->user.name, spec->user.gid);

	if (!sandbox_spec_has_overlay(spec))
		return;
	struct sandbox_account sandbox = account_default(ACCOUNT_SANDBOX_ID, ACCOUNT_SANDBOX_ID);
	add_user(files, &sandbox);
	add_group(files, sandbox.name, sandbox.gid);
}

/* Returns false if the image has a file there that a text can't stand for. */
static bool read_image_file(const char *path, struct buffer *text)
{
	AUTO_CLOSE int file = bind_open_path(AT_FDCWD, path, RESOLVE_IN_ROOT);
	struct stat status;
	if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
		return true;
	return io_read_file(AT_FDCWD, fd_path(file).text, ACCOUNT_FILE_BYTES_MAX, text, NULL) ==
	               0 &&
	       strlen(buffer_text(text)) == text->size;
}

/* A password of "*" needs no line in /etc/shadow, where PAM would look for an "x". */
static void plan_from_image(struct mount_plan *plan)
{
	CLEANUP(free_files) struct account_files files = { .password = "*" };
	bool has_passwd = read_image_file("/etc/passwd", &files.passwd);
	bool has_group = read_image_file("/etc/group", &files.group);
	size_t passwd_size = files.passwd.size, group_size = files.group.size;
	add_accounts(&files, plan->spec);
	plan->entries.failed |= files.passwd.failed || files.group.failed;

	bool is_shown = mount_plan_shows_overlay(plan);
	if (has_passwd && (!is_shown || files.passwd.size > passwd_size))
		mount_plan_add_text(plan, "/etc/passwd", buffer_text(&files.passwd), 0);
	if (has_group && (!is_shown || files.group.size > group_size))
		mount_plan_add_text(plan, "/etc/group", buffer_text(&files.group), 0);
}

/* Adds the accounts that are the same on every Debian, such as daemon and mail, which installers
 * name. A template's root is not asked, as its file could be a link to one that is private. */
static void add_fixed_accounts(const struct sandbox_spec *spec, const char *path,
                               struct buffer *file)
{
	AUTO_BUFFER struct buffer master = { 0 };
	if (spec->rootfs ||
	    io_read_file(AT_FDCWD, path, ACCOUNT_FILE_BYTES_MAX / 2, &master, NULL) < 0)
		return;
	char *rest = master.data;
	for (const char *line; (line = strsep(&rest, "\n"));) {
		char name[ACCOUNT_NAME_MAX + 1];
		(void)snprintf(name, sizeof(name), "%.*s", (int)strcspn(line, ":"), line);
		if (*name && !has_entry(file, NAME_FIELD, name))
			buffer_printf(file, "%s\n", line);
	}
}

/* The host's owners show as 65534. */
static void plan_without_image(struct mount_plan *plan)
{
	const struct sandbox_spec *spec = plan->spec;
	CLEANUP(free_files) struct account_files files = { .password = "x" };
	buffer_printf(&files.passwd, "root:x:0:0:root:" ACCOUNT_ROOT_HOME ":%s\n",
	              spec->has_fake_root || spec->writable_root ? spec->user.shell
	                                                         : "/usr/sbin/nologin");
	add_accounts(&files, spec);
	buffer_printf(&files.passwd,
	              "nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n");
	buffer_printf(&files.group, "nogroup:x:65534:\n");
	add_fixed_accounts(spec, "/usr/share/base-passwd/passwd.master", &files.passwd);
	add_fixed_accounts(spec, "/usr/share/base-passwd/group.master", &files.group);
	plan->entries.failed |= files.passwd.failed || files.group.failed;
	mount_plan_add_text(plan, "/etc/passwd", buffer_text(&files.passwd), 0644);
	mount_plan_add_text(plan, "/etc/group", buffer_text(&files.group), 0644);
}

void mount_plan_add_accounts(struct mount_plan *plan)
{
	if (plan->spec->has_image)
		plan_from_image(plan);
	else
		plan_without_image(plan);
}
