#include "tools/jobfs/reach.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "tools/jobfs/protocol.h"
#include "tools/jobfs/spawn.h"

#define LOCK_PATIENCE (10 * SECOND)
#define RETRY_PAUSE (4 * MILLISECOND)
enum {
	/* A daemon may be stopped between its start and our request, but hardly again and again. */
	STARTS_MAX = 20,
};

struct store_dir {
	char *path; /* canonical */
	int fd;     /* O_PATH, which takes no right to list it */
};

/* What one attempt found, unless it failed. */
enum outcome {
	STOPPED,
	CONNECTED,
	NO_ANSWER,
	LOCKED,
	STARTED,
};

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

int reach_absolute_path(const char *path, char **out_path, struct error *err)
{
	if (!*path)
		return error_say(err, EINVAL, "the path is empty");
	AUTO_BUFFER struct buffer absolute = { 0 };
	if (*path != '/') {
		AUTO_FREE char *here = getcwd(NULL, 0);
		if (!here)
			return error_set(err, errno, "find the working directory");
		buffer_printf(&absolute, "%s/", here);
	}
	if (!buffer_printf(&absolute, "%s", path))
		return error_oom(err);
	*out_path = buffer_take(&absolute);
	return 0;
}

int reach_store_path(const char *option, char **out_path, struct error *err)
{
	const char *named = option ?: variable("JOBFS_STORE");
	const char *data = variable("XDG_DATA_HOME"), *home = variable("HOME");
	AUTO_BUFFER struct buffer path = { 0 };
	if (named)
		buffer_printf(&path, "%s", named);
	else if (geteuid() == 0)
		buffer_printf(&path, "/var/lib/jobfs");
	else if (data && *data == '/')
		buffer_printf(&path, "%s/jobfs", data);
	else if (home && *home == '/')
		buffer_printf(&path, "%s/.local/share/jobfs", home);
	else
		return error_say(err, EINVAL, "$HOME is not set: name a store with --store DIR");
	return path.failed ? error_oom(err) : reach_absolute_path(path.data, out_path, err);
}

static int make_store(const char *path, struct error *err)
{
	mode_t mask = umask(022);
	int rc = path_make_directories(path, STORE_MODE, err);
	umask(mask);
	return rc < 0 ? error_wrap(err, rc, "create the store") : 0;
}

static void close_store(struct store_dir *store)
{
	free(store->path);
	close_fd(&store->fd);
}

static int open_store(const char *option, bool create, struct store_dir *store, struct error *err)
{
	AUTO_FREE char *path = NULL;
	int rc = reach_store_path(option, &path, err);
	if (!path)
		return rc;
	if (create && access(path, F_OK) < 0 && errno == ENOENT)
		rc = make_store(path, err);
	if (rc < 0)
		return rc;
	store->path = realpath(path, NULL);
	store->fd = store->path ? open(store->path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	return store->fd < 0 ? error_set(err, errno, "open the store '%s'", path) : 0;
}

void reach_close(struct wire *wire)
{
	wire_free(wire);
	close_fd(&wire->fd);
}

static int await_greeting(struct wire *wire, enum purpose purpose, struct error *err)
{
	AUTO_JSON json_t *greeting = NULL;
	int rc = wire_receive(wire, NEVER, &greeting, NULL, err);
	if (rc < 0)
		return rc == -ECONNRESET ? NO_ANSWER : rc;
	const json_t *refusal = json_object_get(greeting, "error");
	if (refusal)
		return wire_to_error(refusal, err);
	if (purpose != TO_STOP &&
	    json_integer_value(json_object_get(greeting, "protocol")) != PROTOCOL)
		return error_say(
			err, EPROTO,
			"the running daemon is another version of jobfs: run 'jobfs stop', "
			"which also ends its jobs, and try again");
	return CONNECTED;
}

static int try_connect(const struct store_dir *store, enum purpose purpose, struct wire *wire,
                       struct error *err)
{
	*wire = (struct wire){ .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0),
		               .accepts_fds = true };
	if (wire->fd < 0)
		return error_set(err, errno, "make a socket");
	/* An address holds 107 bytes, and the store's path may be longer. */
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	(void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", store->fd,
	               CONTROL_SOCKET);

	int rc = NO_ANSWER;
	if (connect(wire->fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		rc = await_greeting(wire, purpose, err);
	else if (errno == EACCES)
		rc = error_say(err, EACCES,
		               "permission denied: the store '%s' is only for its owner and the "
		               "members of its control.group",
		               store->path);
	else if (errno != ENOENT && errno != ECONNREFUSED)
		rc = error_set(err, errno, "connect to '%s/%s'", store->path, CONTROL_SOCKET);
	if (rc != CONNECTED)
		reach_close(wire);
	return rc;
}

/* A daemon of another user, root too, would leave files that the owner can't use. */
static int check_may_serve(const struct store_dir *store, struct error *err)
{
	struct stat status;
	if (fstat(store->fd, &status) < 0)
		return error_set(err, errno, "examine the store '%s'", store->path);
	if (status.st_uid != geteuid())
		return error_say(
			err, EACCES,
			"the store '%s' has no daemon running, and only its owner (uid %u) "
			"may start one",
			store->path, status.st_uid);
	if (faccessat(store->fd, ".", R_OK | W_OK | X_OK, AT_EACCESS) < 0)
		return error_set(err, errno, "the store '%s' is not writable", store->path);
	return 0;
}

/* A daemon that stops cleanly removes its socket. */
static bool has_socket(const struct store_dir *store)
{
	return faccessat(store->fd, CONTROL_SOCKET, F_OK, 0) == 0;
}

static int try_start(const struct store_dir *store, enum purpose purpose, struct error *err)
{
	int rc = check_may_serve(store, err);
	if (rc < 0)
		return purpose == TO_STOP && !has_socket(store) ? STOPPED : rc;
	AUTO_CLOSE int lock = openat(store->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK
		               ? LOCKED
		               : error_set(err, errno, "lock the store '%s'", store->path);
	/* Only with the lock is it certain that no daemon is still committing. */
	if (purpose == TO_STOP && !has_socket(store))
		return STOPPED;
	return spawn_daemon(store->path, take_fd(&lock), err) ?: STARTED;
}

static int keep_trying(const struct store_dir *store, enum purpose purpose, struct wire *wire,
                       struct error *err)
{
	int64_t deadline = clock_steady() + LOCK_PATIENCE;
	for (int starts = 0; starts < STARTS_MAX;) {
		int rc = try_connect(store, purpose, wire, err);
		if (rc == NO_ANSWER)
			rc = try_start(store, purpose, err);
		if (rc == STARTED) {
			starts++;
			deadline = clock_steady() + LOCK_PATIENCE;
		} else if (rc != LOCKED) {
			return rc;
		} else if (clock_steady() < deadline) {
			nanosleep(&(struct timespec){ .tv_nsec = RETRY_PAUSE }, NULL);
		} else {
			return error_say(err, EBUSY,
			                 "another process has the store '%s' locked, and no daemon "
			                 "answered within %s",
			                 store->path, duration_format(LOCK_PATIENCE).text);
		}
	}
	return error_say(err, EIO, "the daemon starts but doesn't answer: see '%s/%s'", store->path,
	                 DAEMON_LOG);
}

int reach_daemon(const char *option, enum purpose purpose, struct wire *out_wire, struct error *err)
{
	CLEANUP(close_store) struct store_dir store = { .fd = -1 };
	int rc = open_store(option, purpose == TO_USE, &store, err);
	if (rc < 0)
		return rc == -ENOENT && purpose == TO_STOP ? STOPPED : rc;
	struct wire wire = { .fd = -1 };
	rc = keep_trying(&store, purpose, &wire, err);
	if (rc == CONNECTED)
		*out_wire = wire;
	return rc;
}
