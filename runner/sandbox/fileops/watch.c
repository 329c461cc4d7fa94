/* watch.c - reporting the changes in a directory, until the daemon closes the socket. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/map.h"
#include "fs/base/path.h"
#include "runner/sandbox/fileops/internal.h"

#define WATCH_MASK                                                                                 \
	(IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | \
	 IN_EXCL_UNLINK | IN_ONLYDIR)

struct watched_dir {
	struct map_link link; /* by the number of its watch */
	char path[];
};

struct fileops_watch {
	struct fileops *fileops;
	bool is_recursive, with_entries;
	bool reports_content; /* the tree being added is new, so what is in it counts as created */
	int inotify;
	struct map dirs;

	/* The last move that put an upload in place. */
	uint32_t upload_cookie;
	bool upload_is_new;
};

static int send_event(struct fileops_watch *watch, const char *path, enum file_event change,
                      struct error *err)
{
	json_t *entry = NULL;
	if (watch->with_entries && change != FILE_EVENT_REMOVED && change != FILE_EVENT_MOVED_FROM)
		IGNORE_RESULT(fileops_stat(path, &entry, NULL));
	return fileops_reply(watch->fileops,
	                     json_pack("{s:o, s:i, s:o*}", "path", wire_from_bytes(path), "change",
	                               change, "entry", entry),
	                     err);
}

static void remove_dir(struct fileops_watch *watch, struct map_link *link)
{
	if (link)
		map_remove(&watch->dirs, link);
	free(link);
}

/* A subdirectory that has gone, or that the job may not read, is skipped. */
static int add_dir(struct fileops_watch *watch, const char *path, struct error *err)
{
	int number = inotify_add_watch(watch->inotify, path,
	                               WATCH_MASK | (watch->dirs.count ? IN_DONT_FOLLOW : 0));
	if (number < 0 && errno == ENOSPC)
		return error_msg(
			err, EAGAIN,
			"the host's fs.inotify.max_user_watches allows no more directories");
	if (number < 0 && (watch->dirs.count == 0 || errno == ENOMEM))
		return error_set(err, errno, "watch it");
	if (number < 0)
		return 0;
	struct watched_dir *dir = malloc(sizeof(*dir) + strlen(path) + 1);
	if (!dir)
		return error_oom(err);
	memcpy(dir->path, path, strlen(path) + 1);
	remove_dir(watch, map_find(&watch->dirs, (uint64_t)number));
	map_add(&watch->dirs, &dir->link, (uint64_t)number);
	return 0;
}

/* Adds a watch for each subdirectory. In a new directory it also reports the files, which may have
 * been made before the watch. */
static int visit_found(void *context, const char *path, const struct stat *file, struct error *err)
{
	struct fileops_watch *watch = context;
	bool is_directory = S_ISDIR(file->st_mode) && !fileops_is_procfs(file);
	int rc = is_directory ? add_dir(watch, path, err) : 0;
	if (rc < 0 || !watch->reports_content)
		return rc;
	rc = send_event(watch, path, FILE_EVENT_CREATED, err);
	if (rc < 0 || !S_ISREG(file->st_mode) || file->st_size == 0)
		return rc;
	return send_event(watch, path, FILE_EVENT_WRITTEN, err);
}

static int add_tree(struct fileops_watch *watch, const char *path, struct error *err)
{
	int rc = add_dir(watch, path, err);
	if (rc == 0 && watch->is_recursive)
		rc = fileops_walk(path, UINT64_MAX, visit_found, watch, err);
	return rc == -ENOENT || rc == -ENOTDIR || rc == -EACCES ? 0 : rc;
}

static void drop_tree(struct fileops_watch *watch, const char *path)
{
	for (struct map_link *link = map_walk(&watch->dirs, NULL), *next; link; link = next) {
		next = map_walk(&watch->dirs, link);
		if (!path_within(CONTAINER_OF(link, struct watched_dir, link)->path, path))
			continue;
		inotify_rm_watch(watch->inotify, (int)link->hash);
		remove_dir(watch, link);
	}
}

static enum file_event change_of(uint32_t mask)
{
	if (mask & (IN_CREATE | IN_MOVED_TO))
		return FILE_EVENT_CREATED;
	if (mask & IN_MODIFY)
		return FILE_EVENT_WRITTEN;
	if (mask & IN_DELETE)
		return FILE_EVENT_REMOVED;
	return mask & IN_MOVED_FROM ? FILE_EVENT_MOVED_FROM : FILE_EVENT_ATTRIB;
}

/* An upload's temporary name is hidden, and its rename is reported as a write. */
static int handle_named_event(struct fileops_watch *watch, const struct inotify_event *event,
                              const char *path, struct error *err)
{
	if (temp_name_matches(event->name)) {
		if (event->mask & IN_MOVED_FROM) {
			watch->upload_cookie = event->cookie;
			watch->upload_is_new = strchr(event->name, TEMP_NAME_SUFFIX_NEW);
		}
		return 0;
	}
	if (event->mask == IN_MOVED_TO && event->cookie == watch->upload_cookie) {
		int rc =
			watch->upload_is_new ? send_event(watch, path, FILE_EVENT_CREATED, err) : 0;
		return rc ?: send_event(watch, path, FILE_EVENT_WRITTEN, err);
	}

	enum file_event change = change_of(event->mask);
	int rc = send_event(watch, path, change, err);
	if (rc < 0 || !watch->is_recursive || !(event->mask & IN_ISDIR))
		return rc;
	if (change == FILE_EVENT_MOVED_FROM)
		drop_tree(watch, path);
	watch->reports_content = event->mask & IN_CREATE;
	return change == FILE_EVENT_CREATED ? add_tree(watch, path, err) : 0;
}

static int handle_event(struct fileops_watch *watch, const struct inotify_event *event,
                        struct error *err)
{
	if (event->mask & IN_Q_OVERFLOW)
		return error_msg(err, EAGAIN,
		                 "changes came faster than they were taken, and some were lost");
	struct map_link *link = map_find(&watch->dirs, (uint64_t)event->wd);
	if (!link)
		return 0;
	const char *dir = CONTAINER_OF(link, struct watched_dir, link)->path;
	if (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF) && strcmp(dir, watch->fileops->path) == 0)
		return error_msg(err, ENOENT, "the directory was removed or moved");
	if (event->mask & IN_IGNORED)
		remove_dir(watch, link);
	if (event->len == 0)
		return 0;
	AUTO_BUFFER struct buffer path = { 0 };
	if (!path_resolve_lexically(&path, dir) || !path_resolve_lexically(&path, event->name))
		return error_oom(err);
	return handle_named_event(watch, event, path.data, err);
}

static int read_events(struct fileops_watch *watch, struct error *err)
{
	_Alignas(struct inotify_event) char events[16 * KIB];
	struct pollfd waits[] = { { watch->fileops->daemon.fd, POLLIN },
		                  { watch->inotify, POLLIN } };
	poll(waits, ARRAY_SIZE(waits), -1);
	if (waits[0].revents)
		return error_msg(err, ECONNRESET, "the daemon has stopped listening");
	int rc = 0;
	for (ssize_t at = 0, size = read(watch->inotify, events, sizeof(events));
	     rc == 0 && at < size;) {
		const struct inotify_event *event = (const void *)(events + at);
		rc = handle_event(watch, event, err);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return rc;
}

static int start_watch(struct fileops_watch *watch, struct error *err)
{
	AUTO_CLOSE int top = fileops_open(watch->fileops->path, O_RDONLY | O_DIRECTORY, err);
	if (top < 0)
		return top;
	watch->inotify = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (watch->inotify < 0)
		return error_msg(err, EAGAIN,
		                 "the host's fs.inotify.max_user_instances allows no more watches");
	return add_tree(watch, watch->fileops->path, err);
}

/* A watch ends only with a failure, which ends the process too. */
int fileops_handle_watch(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct fileops_watch watch = { fileops, json_get_flag(request, "recursive"),
		                       json_get_flag(request, "with_entries") };
	int rc = start_watch(&watch, err) ?: fileops_reply(fileops, json_object(), err);
	while (rc == 0)
		rc = read_events(&watch, err);
	map_drain(&watch.dirs, map_free_link);
	return rc;
}
