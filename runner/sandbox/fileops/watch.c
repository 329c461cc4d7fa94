/* Telling of the changes in a directory, for as long as the daemon listens. */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "fs/base/map.h"
#include "fs/base/path.h"
#include "runner/sandbox/fileops/internal.h"

#define WANTED                                                                                     \
	(IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | \
	 IN_EXCL_UNLINK | IN_ONLYDIR)

struct folder {
	struct map_link link; /* by the number of its watch */
	char path[];
};

struct watch {
	struct fileops *fileops;
	bool is_recursive, with_entries;
	bool tells_of_finds;
	int inotify;
	struct map folders;

	/* The last move that put an upload in place. */
	uint32_t upload_cookie;
	bool upload_is_new;
};

static int tell(struct watch *watch, const char *path, enum file_event change, struct error *err)
{
	json_t *entry = NULL;
	if (watch->with_entries && change != FILE_EVENT_REMOVED && change != FILE_EVENT_MOVED_FROM)
		IGNORE_RESULT(fileops_stat(path, &entry, NULL));
	return fileops_reply(watch->fileops,
	                     json_pack("{s:o, s:i, s:o*}", "path", wire_from_bytes(path), "change",
	                               change, "entry", entry),
	                     err);
}

static void forget(struct watch *watch, struct map_link *link)
{
	if (link)
		map_remove(&watch->folders, link);
	free(link);
}

/* One that has gone, or that the job may not read, has no changes to tell. */
static int add_folder(struct watch *watch, const char *path, struct error *err)
{
	int number = inotify_add_watch(watch->inotify, path,
	                               WANTED | (watch->folders.count ? IN_DONT_FOLLOW : 0));
	if (number < 0 && errno == ENOSPC)
		return error_msg(
			err, EAGAIN,
			"the host's fs.inotify.max_user_watches allows no more directories");
	if (number < 0)
		return watch->folders.count && errno != ENOMEM ? 0
		                                               : error_set(err, errno, "watch it");
	struct folder *folder = malloc(sizeof(*folder) + strlen(path) + 1);
	if (!folder)
		return error_oom(err);
	memcpy(folder->path, path, strlen(path) + 1);
	forget(watch, map_find(&watch->folders, (uint64_t)number));
	map_add(&watch->folders, &folder->link, (uint64_t)number);
	return 0;
}

/* What is in a new directory before that is watched gets its events from here. */
static int discover(void *context, const char *path, const struct stat *file, struct error *err)
{
	struct watch *watch = context;
	int rc = S_ISDIR(file->st_mode) && !fileops_is_procfs(file) ? add_folder(watch, path, err)
	                                                            : 0;
	if (rc < 0 || !watch->tells_of_finds)
		return rc;
	rc = tell(watch, path, FILE_EVENT_CREATED, err);
	return rc == 0 && S_ISREG(file->st_mode) && file->st_size > 0
	               ? tell(watch, path, FILE_EVENT_WRITTEN, err)
	               : rc;
}

static int add_tree(struct watch *watch, const char *path, struct error *err)
{
	int rc = add_folder(watch, path, err);
	if (rc == 0 && watch->is_recursive)
		rc = fileops_walk(path, UINT64_MAX, discover, watch, err);
	return rc == -ENOENT || rc == -ENOTDIR || rc == -EACCES ? 0 : rc;
}

static void drop_tree(struct watch *watch, const char *path)
{
	for (struct map_link *link = map_walk(&watch->folders, NULL), *next; link; link = next) {
		next = map_walk(&watch->folders, link);
		if (!path_within(CONTAINER_OF(link, struct folder, link)->path, path))
			continue;
		inotify_rm_watch(watch->inotify, (int)link->hash);
		forget(watch, link);
	}
}

static enum file_event change_of(uint32_t mask)
{
	return mask & (IN_CREATE | IN_MOVED_TO) ? FILE_EVENT_CREATED
	       : mask & IN_MODIFY               ? FILE_EVENT_WRITTEN
	       : mask & IN_DELETE               ? FILE_EVENT_REMOVED
	       : mask & IN_MOVED_FROM           ? FILE_EVENT_MOVED_FROM
	                                        : FILE_EVENT_ATTRIB;
}

/* An upload is shown as the write that it stands for. */
static int take_named(struct watch *watch, const struct inotify_event *event, const char *path,
                      struct error *err)
{
	if (temp_name_matches(event->name)) {
		if (event->mask & IN_MOVED_FROM) {
			watch->upload_cookie = event->cookie;
			watch->upload_is_new = strchr(event->name, TEMP_NAME_SUFFIX_NEW);
		}
		return 0;
	}
	if (event->mask == IN_MOVED_TO && event->cookie == watch->upload_cookie)
		return (watch->upload_is_new ? tell(watch, path, FILE_EVENT_CREATED, err) : 0)
		               ?: tell(watch, path, FILE_EVENT_WRITTEN, err);

	enum file_event change = change_of(event->mask);
	int rc = tell(watch, path, change, err);
	if (rc < 0 || !watch->is_recursive || !(event->mask & IN_ISDIR))
		return rc;
	if (change == FILE_EVENT_MOVED_FROM)
		drop_tree(watch, path);
	watch->tells_of_finds = event->mask & IN_CREATE;
	return change == FILE_EVENT_CREATED ? add_tree(watch, path, err) : 0;
}

static int take_event(struct watch *watch, const struct inotify_event *event, struct error *err)
{
	if (event->mask & IN_Q_OVERFLOW)
		return error_msg(err, EAGAIN,
		                 "changes came faster than they were taken, and some were lost");
	struct map_link *link = map_find(&watch->folders, (uint64_t)event->wd);
	if (!link)
		return 0;
	const char *folder = CONTAINER_OF(link, struct folder, link)->path;
	if (event->mask & (IN_DELETE_SELF | IN_MOVE_SELF) &&
	    strcmp(folder, watch->fileops->path) == 0)
		return error_msg(err, ENOENT, "the directory was removed or moved");
	if (event->mask & IN_IGNORED)
		forget(watch, link);
	if (event->len == 0)
		return 0;
	AUTO_BUFFER struct buffer path = { 0 };
	return path_resolve_lexically(&path, folder) && path_resolve_lexically(&path, event->name)
	               ? take_named(watch, event, path.data, err)
	               : error_oom(err);
}

static int take_events(struct watch *watch, struct error *err)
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
		rc = take_event(watch, event, err);
		at += (ssize_t)(sizeof(*event) + event->len);
	}
	return rc;
}

static int begin(struct watch *watch, struct error *err)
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

/* It only ever ends by a failure, and the clerk with it. */
int fileops_handle_watch(struct fileops *fileops, const json_t *request, struct error *err)
{
	struct watch watch = { fileops, json_get_flag(request, "recursive"),
		               json_get_flag(request, "with_entries") };
	int rc = begin(&watch, err) ?: fileops_reply(fileops, json_object(), err);
	while (rc == 0)
		rc = take_events(&watch, err);
	map_drain(&watch.folders, map_free_link);
	return rc;
}
