#include "runner/sandbox/plan.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/path.h"
#include "runner/sandbox/etc.h"

static const struct {
	enum entry_kind kind;
	const char *target;
	const char *source;
} always[] = {
	{ ENTRY_SCRATCH, HOME_PATH },
	{ ENTRY_SCRATCH, "/tmp" },
	{ ENTRY_SCRATCH, "/dev/shm" },
	{ ENTRY_DIRECTORY, INPUTS_PATH },
	{ ENTRY_DIRECTORY, "/proc" },
	{ ENTRY_DIRECTORY, "/dev/pts" },
	{ ENTRY_DEVICE, "/dev/null", "/dev/null" },
	{ ENTRY_DEVICE, "/dev/zero", "/dev/zero" },
	{ ENTRY_DEVICE, "/dev/full", "/dev/full" },
	{ ENTRY_DEVICE, "/dev/random", "/dev/random" },
	{ ENTRY_DEVICE, "/dev/urandom", "/dev/urandom" },
	{ ENTRY_DEVICE, "/dev/tty", "/dev/tty" }, /* the job's own terminal, or none */
	{ ENTRY_LINK, "/dev/ptmx", "pts/ptmx" },
	{ ENTRY_LINK, "/dev/fd", "/proc/self/fd" },
	{ ENTRY_LINK, "/dev/stdin", "/proc/self/fd/0" },
	{ ENTRY_LINK, "/dev/stdout", "/proc/self/fd/1" },
	{ ENTRY_LINK, "/dev/stderr", "/proc/self/fd/2" },
};

static const char *const merged_usr[] = { "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32" };

static void plan_fixtures(struct layout *layout)
{
	for (size_t i = 0; i < ARRAY_SIZE(always); i++)
		layout_add(layout, always[i].kind, NEED_ALWAYS, always[i].target, always[i].source);
	layout_add(layout, ENTRY_ARTIFACTS, NEED_ALWAYS, ARTIFACTS_PATH, layout->spec->artifacts);

	for (size_t i = 0; i < ARRAY_SIZE(merged_usr); i++) {
		char link[16] = "";
		const char *path = merged_usr[i];
		if (readlink(path, link, sizeof(link) - 1) > 0 &&
		    strncmp(link + (link[0] == '/'), "usr/", strlen("usr/")) == 0)
			layout_add(layout, ENTRY_LINK, NEED_ALWAYS, path, link);
	}
}

static const struct entry *find(const struct layout *layout, enum entry_kind kind,
                                const char *target)
{
	LAYOUT_EACH (entry, layout)
		if (entry->kind == kind && strcmp(entry->target, target) == 0)
			return entry;
	return NULL;
}

/* Appends `path` without ".", ".." and spare slashes, and with /lib/x as /usr/lib/x, so that
 * comparing two such paths tells which lies in which. */
static const char *simplify(const struct layout *layout, const char *path, struct buffer *out)
{
	for (size_t size; *(path += strspn(path, "/")); path += size) {
		size = strcspn(path, "/");
		if (size == 2 && strncmp(path, "..", size) == 0) {
			while (out->size > 0 && out->data[--out->size] != '/')
				continue;
		} else if (size != 1 || path[0] != '.') {
			bool first = out->size == 0;
			buffer_printf(out, "/%.*s", (int)size, path);
			const struct entry *link =
				first ? find(layout, ENTRY_LINK, buffer_text(out)) : NULL;
			if (link && link->need == NEED_ALWAYS) {
				out->size = 0;
				buffer_printf(out, "/%s", link->source + (link->source[0] == '/'));
			}
		}
	}
	buffer_printf(out, "%s", out->size ? "" : "/");
	return buffer_text(out);
}

/* Adds an entry for a path that a user wrote. */
static struct entry *add_named(struct layout *layout, enum entry_kind kind, enum entry_need need,
                               const char *name, const char *source)
{
	AUTO_BUFFER struct buffer target = { 0 };
	simplify(layout, name, &target);
	layout->entries.failed |= target.failed;
	struct entry *entry = layout_add(layout, kind, need, buffer_text(&target), source);
	if (entry)
		entry->name = name;
	return entry;
}

/* Whether the sandbox has its own `path`, whatever the host has there. */
static bool is_provided(const struct layout *layout, const char *path)
{
	return layout_reserves(path) || path_within(path, INPUTS_PATH) ||
	       find(layout, ENTRY_SCRATCH, path);
}

/* The root stays ours, so that mount points can be made in it, and gets each of the host's. */
static int plan_host_root(struct layout *layout, struct error *err)
{
	DIR *root = opendir("/");
	if (!root)
		return error_set(err, errno, "list the policy's path '/'");
	for (const struct dirent *item; (item = readdir(root));) {
		char path[NAME_MAX + 2];
		(void)snprintf(path, sizeof(path), "/%s", item->d_name);
		if (strcmp(path, "/.") != 0 && strcmp(path, "/..") != 0 &&
		    !is_provided(layout, path) && !find(layout, ENTRY_LINK, path))
			layout_add_host(layout, ENTRY_POLICY, path);
	}
	closedir(root);
	return 0;
}

static void plan_read_write(struct layout *layout)
{
	for (char **path = layout->spec->policy->read_write; *path; path++) {
		if (path_within(*path, ARTIFACTS_PATH) || find(layout, ENTRY_SCRATCH, *path))
			continue;
		enum entry_kind kind = layout_reserves(*path) ? ENTRY_EXPECTED : ENTRY_SCRATCH;
		add_named(layout, kind, NEED_LISTED, *path, NULL);
	}
}

static int plan_read_only(struct layout *layout, struct error *err)
{
	for (char **path = layout->spec->policy->read_only; *path; path++) {
		if (strcmp(*path, "/") == 0) {
			int rc = plan_host_root(layout, err);
			if (rc < 0)
				return rc;
			continue;
		}
		enum entry_kind kind = is_provided(layout, *path) ? ENTRY_EXPECTED : ENTRY_POLICY;
		add_named(layout, kind, NEED_LISTED, *path, *path);
	}
	return 0;
}

static int plan_grant(struct layout *layout, const struct grant *grant, struct error *err)
{
	struct entry *entry =
		add_named(layout, ENTRY_GRANT, NEED_ALWAYS, grant->target, grant->source);
	if (!entry)
		return error_oom(err);
	entry->grant = grant;

	const struct entry *first = find(layout, ENTRY_GRANT, entry->target);
	if (first != entry && strcmp(first->source, grant->source) != 0)
		return error_say(err, EEXIST,
		                 "'%s' and '%s' would both be at '%s' in the sandbox: give one "
		                 "another name, with --input PATH:NAME",
		                 first->source, grant->source, entry->target);
	entry->skipped = first != entry;
	return 0;
}

/* Whether one of the paths names the directory, a part of it, or all the spaces. */
static const char *find_overlap(char *const *paths, const char *directory)
{
	for (; *paths; paths++)
		if (path_within(*paths, directory) || strcmp(*paths, SPACES_PATH) == 0)
			return *paths;
	return NULL;
}

/* A policy may list a space, but can't change what the job may do in it, and mustn't seem to. */
static int plan_space(struct layout *layout, const struct sandbox_space *space, struct error *err)
{
	AUTO_BUFFER struct buffer source = { 0 }, target = { 0 };
	if (!buffer_printf(&source, "%s/spaces/%s", layout->spec->mount, space->name) ||
	    !buffer_printf(&target, SPACES_PATH "/%s", space->name))
		return error_oom(err);
	const struct policy *policy = layout->spec->policy;
	const char *contrary = find_overlap(
		space->read_only ? policy->read_write : policy->read_only, target.data);
	if (contrary)
		return error_say(err, EEXIST,
		                 "the policy lists '%s' as %s, but the space is not: change the "
		                 "policy, or use --space %s%s",
		                 contrary, space->read_only ? "read_write" : "read_only",
		                 space->name, space->read_only ? "" : ":ro");
	layout_add(layout, space->read_only ? ENTRY_READ_ONLY_SPACE : ENTRY_SPACE, NEED_ALWAYS,
	           target.data, source.data);
	return 0;
}

/* include_workdir makes it scratch, unless it is writable already or shows an input. */
static void plan_workdir(struct layout *layout)
{
	if (!layout->spec->policy->include_workdir)
		return;
	AUTO_BUFFER struct buffer text = { 0 };
	const char *path = simplify(layout, layout->spec->workdir, &text);
	const struct entry *above = layout_covering(layout, path);
	if (!is_provided(layout, path) &&
	    !(above && (above->kind == ENTRY_GRANT || entry_is_writable(above))))
		add_named(layout, ENTRY_SCRATCH, NEED_ALWAYS, layout->spec->workdir, NULL);
}

static size_t depth(const char *path)
{
	size_t slashes = 0;
	for (; *path; path++)
		slashes += *path == '/';
	return slashes;
}

/* Parents come before what lies in them. The artifacts and spaces come after everything: as the
 * only parts of the host that are writable, they are the only ones in which a mount point could be
 * made. */
static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	if (a->kind < ENTRY_ARTIFACTS && b->kind < ENTRY_ARTIFACTS &&
	    depth(a->target) != depth(b->target))
		return depth(a->target) < depth(b->target) ? -1 : 1;
	return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->target, b->target);
}

int plan_layout(struct layout *layout, struct error *err)
{
	plan_fixtures(layout);
	plan_read_write(layout);
	int rc = plan_read_only(layout, err);
	for (size_t i = 0; rc == 0 && i < layout->spec->grant_count; i++)
		rc = plan_grant(layout, &layout->spec->grants[i], err);
	for (size_t i = 0; rc == 0 && i < layout->spec->space_count; i++)
		rc = plan_space(layout, &layout->spec->spaces[i], err);
	if (rc < 0)
		return rc;
	plan_workdir(layout);
	etc_plan(layout);

	if (layout->entries.failed)
		return error_oom(err);
	qsort(layout->entries.data, BUFFER_COUNT(&layout->entries, struct entry),
	      sizeof(struct entry), compare_entries);
	return 0;
}
