#include "tools/jobfs/client/connect.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/path.h"
#include "fs/base/units.h"
#include "runner/api/control/location.h"
#include "runner/api/control/protocol.h"

#define LOCK_TIMEOUT (10 * SECOND)
#define SERVICE_TIMEOUT (3 * SECOND) /* until a restarted daemon listens */
#define RETRY_PAUSE (4 * MILLISECOND)
enum {
	/* A daemon may be stopped between its start and our request, but hardly again and again. */
	STARTS_MAX = 20,
};

struct store_dir {
	char *path; /* canonical */
	int fd;     /* O_PATH, which needs no read permission */
};

/* The outcome of one attempt to connect or to start the daemon. A failure is a negative errno. */
enum connect_outcome {
	STOPPED,
	CONNECTED,
	NO_ANSWER,
	LOCKED,
	STARTED,
};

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
	int rc = location_of_store(option, &path, err);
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

void connect_close(struct wire *wire)
{
	wire_free(wire);
	close_fd(&wire->fd);
}

static int await_greeting(struct wire *wire, enum connect_mode mode, struct error *err)
{
	AUTO_JSON json_t *greeting = NULL;
	int rc = wire_receive(wire, NEVER, &greeting, NULL, err);
	if (rc < 0)
		return rc == -ECONNRESET ? NO_ANSWER : rc;
	const json_t *refusal = json_object_get(greeting, "error");
	if (refusal)
		return wire_to_error(refusal, err);
	if (mode != CONNECT_FOR_STOP &&
	    json_get_integer(greeting, "protocol") != CONTROL_PROTOCOL_VERSION)
		return error_msg(
			err, EPROTO,
			"the running daemon is another version of jobfs: run 'jobfs stop', "
			"which also ends its jobs, and try again");
	return CONNECTED;
}

static int try_connect(const struct store_dir *store, enum connect_mode mode, struct wire *wire,
                       struct error *err)
{
	*wire = (struct wire){ .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0),
		               .accepts_fds = true };
	if (wire->fd < 0)
		return error_set(err, errno, "make a socket");
	struct sockaddr_un address = control_address(store->fd);
	int rc = NO_ANSWER;
	if (connect(wire->fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		rc = await_greeting(wire, mode, err);
	else if (errno == EACCES)
		rc = location_explain_access_denied(store->path, err);
	else if (errno != ENOENT && errno != ECONNREFUSED)
		rc = error_set(err, errno, "connect to '%s/%s'", store->path, CONTROL_SOCKET);
	if (rc != CONNECTED)
		connect_close(wire);
	return rc;
}

/* Only the store's owner may start its daemon. Any other user's daemon, root's too, would leave
 * files that the owner can't use. */
static int check_may_start(const struct store_dir *store, struct error *err)
{
	struct stat status;
	if (fstat(store->fd, &status) < 0)
		return error_set(err, errno, "examine the store '%s'", store->path);
	if (status.st_uid != geteuid())
		return error_msg(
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

static int try_start(const struct store_dir *store, enum connect_mode mode, struct error *err)
{
	int rc = check_may_start(store, err);
	if (rc < 0)
		return mode == CONNECT_FOR_STOP && !has_socket(store) ? STOPPED : rc;
	AUTO_CLOSE int lock = openat(store->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0)
		return errno == EWOULDBLOCK
		               ? LOCKED
		               : error_set(err, errno, "lock the store '%s'", store->path);
	/* Only with the lock is it certain that no daemon is still committing. */
	if (mode == CONNECT_FOR_STOP && !has_socket(store))
		return STOPPED;
	return connect_spawn_daemon(store->path, take_fd(&lock), err) ?: STARTED;
}

/* Waits for the store's service to listen. Doesn't take the store's lock, since the service would
 * then fail to start. */
static int await_service(const struct store_dir *store, enum connect_mode mode, struct wire *wire,
                         struct error *err)
{
	for (int64_t deadline = clock_steady() + SERVICE_TIMEOUT; clock_steady() < deadline;) {
		if (mode == CONNECT_FOR_STOP && !has_socket(store))
			return STOPPED;
		nanosleep(&(struct timespec){ .tv_nsec = RETRY_PAUSE }, NULL);
		int rc = try_connect(store, mode, wire, err);
		if (rc != NO_ANSWER)
			return rc;
	}
	return mode == CONNECT_FOR_STOP ? STOPPED : location_explain_no_daemon(store->path, err);
}

static int connect_with_retries(const struct store_dir *store, enum connect_mode mode,
                                struct wire *wire, struct error *err)
{
	int64_t deadline = clock_steady() + LOCK_TIMEOUT;
	for (int starts = 0; starts < STARTS_MAX;) {
		int rc = try_connect(store, mode, wire, err);
		if (rc == NO_ANSWER && mode == CONNECT_IF_RUNNING)
			return STOPPED;
		if (rc == NO_ANSWER && location_has_service(store->path))
			return await_service(store, mode, wire, err);
		if (rc == NO_ANSWER)
			rc = try_start(store, mode, err);
		if (rc == STARTED) {
			starts++;
			deadline = clock_steady() + LOCK_TIMEOUT;
		} else if (rc != LOCKED) {
			return rc;
		} else if (clock_steady() < deadline) {
			nanosleep(&(struct timespec){ .tv_nsec = RETRY_PAUSE }, NULL);
		} else {
			return error_msg(err, EBUSY,
			                 "another process has the store '%s' locked, and no daemon "
			                 "answered within %s",
			                 store->path, duration_format(LOCK_TIMEOUT).text);
		}
	}
	return error_msg(err, EIO, "the daemon starts but doesn't answer: see '%s/%s'", store->path,
	                 DAEMON_LOG);
}

int connect_to_daemon(const char *option, enum connect_mode mode, struct wire *out_wire,
                      struct error *err)
{
	CLEANUP(close_store) struct store_dir store = { .fd = -1 };
	int rc = open_store(option, mode == CONNECT_AUTOSTART, &store, err);
	if (rc < 0)
		return rc == -ENOENT && mode != CONNECT_AUTOSTART ? STOPPED : rc;
	struct wire wire = { .fd = -1 };
	rc = connect_with_retries(&store, mode, &wire, err);
	if (rc == CONNECTED)
		*out_wire = wire;
	return rc;
}
