/* jobfsd - the daemon that owns one store and its mount. `jobfs` starts it when it is needed. */
#include <fcntl.h>
#include <getopt.h>
#include <malloc.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "fs/base/cleanup.h"
#include "fs/base/log.h"
#include "fs/base/text.h"
#include "fs/base/wire.h"
#include "fs/mount/mountpoint.h"
#include "runner/api/control/location.h"
#include "runner/api/control/protocol.h"
#include "runner/api/control/server.h"
#include "runner/api/e2b/e2b.h"
#include "runner/api/port/port.h"
#include "runner/api/rest/rest.h"
#include "runner/api/web/web.h"
#include "tools/jobfsd/internal.h"

enum {
	EXIT_USAGE = 2,
	/* A space's quota of files, unless limits.max_files is set. It equals a job's default. */
	SPACE_FILES = 200000,
};

/* The next daemon truncates a log that has grown past this size. */
#define LOG_KEPT_BYTES (4 * MIB)

static const char usage[] =
	"Usage: jobfsd [--store DIR] [--service]\n"
	"\n"
	"Serves a store in the foreground, logging to stderr, until SIGTERM or `jobfs stop`.\n"
	"You needn't run it yourself: any jobfs command starts it.\n"
	"\n"
	"  --store DIR  serve this store, not $JOBFS_STORE or this user's own\n"
	"  --service    from now on, keep jobfs commands from starting the store's daemon\n"
	"  --clear      only unmount what a dead daemon of the store has left\n";

struct daemon_options {
	const char *store;
	int on_demand, service, clear, doctor, json, help;
};

struct daemon {
	int lock_fd;
	char *store_path;
	struct settings settings;
	struct jobs *jobs;
	struct e2b *e2b;
	struct http *http;
	struct control_server *server;
};

static bool parse_options(int argc, char **argv, struct daemon_options *options)
{
	const struct option known[] = {
		{ "store", required_argument, NULL, 's' },
		{ "on-demand", no_argument, &options->on_demand, true },
		{ "service", no_argument, &options->service, true },
		{ "clear", no_argument, &options->clear, true },
		{ "doctor", no_argument, &options->doctor, true },
		{ "json", no_argument, &options->json, true },
		{ "help", no_argument, &options->help, true },
		{ 0 },
	};
	for (int found; (found = getopt_long(argc, argv, "", known, NULL)) != -1;) {
		if (found == '?')
			return false;
		if (found == 's')
			options->store = optarg;
	}
	return options->help || optind == argc;
}

static void prepare_process(void)
{
	sigset_t signals;
	control_server_stop_signals(&signals);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGXFSZ, SIG_IGN);
	umask(022);

	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });

	/* Chunks are allocated by one thread and freed by another, gigabytes of them. By default
	 * malloc would keep a peak's worth for each thread, and map and unmap larger buffers. */
	mallopt(M_ARENA_MAX, 2);
	mallopt(M_MMAP_THRESHOLD, 8 * MIB);
	mallopt(M_TRIM_THRESHOLD, 32 * MIB);
}

static int log_to_store(int store_fd, struct error *err)
{
	struct stat old = { 0 };
	(void)fstatat(store_fd, DAEMON_LOG, &old, 0);
	int flags =
		O_WRONLY | O_CREAT | O_APPEND | (old.st_size > (off_t)LOG_KEPT_BYTES ? O_TRUNC : 0);
	AUTO_CLOSE int log = openat(store_fd, DAEMON_LOG, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
	return log < 0 || dup2(log, STDERR_FILENO) < 0 ? error_set(err, errno, "open " DAEMON_LOG)
	                                               : 0;
}

static _Atomic bool was_unmounted;

static void stop_on_unmount(void)
{
	was_unmounted = true;
	kill(getpid(), SIGTERM);
}

static int open_jobs(struct daemon *daemon, struct error *err)
{
	const struct settings *settings = &daemon->settings;
	uint64_t space_files = settings->ceilings.max_files ?: SPACE_FILES;
	uint64_t space_file_bytes = settings->ceilings.max_file_bytes ?: INT64_MAX;
	struct jobs_config config = {
		.store_path = daemon->store_path,
		.default_policy = settings->default_policy,
		.operator_network = &settings->operator_network,
		.ceilings = settings->ceilings,
		.store_bytes = settings->store_bytes,
		.log_bytes = settings->log_bytes,
		.running_max = settings->jobs,
		.tenant_running_max = settings->jobs_per_tenant,
		.space_quotas = { settings->space_bytes, space_file_bytes, space_files },
		.history_bytes = settings->history_bytes,
		.templates = &settings->templates,
		.ignore = (const char *const *)settings->ignore,
		.require_hard_landlock = settings->require_hard_landlock,
		.allow_sudo = settings->allow_sudo,
		.reader_group = settings->mount_group,
		.jobs_path = settings->jobs_path,
		.retention = settings->retention,
		.remote = settings->remote.address.endpoint ? &settings->remote : NULL,
		.on_unmounted = stop_on_unmount,
	};
	return jobs_open(&config, &daemon->jobs, err);
}

static int register_apis(struct daemon *daemon, struct error *err)
{
	daemon->http = http_new(daemon->jobs, &daemon->settings);
	daemon->e2b = e2b_new(daemon->jobs);
	if (!daemon->http || !daemon->e2b)
		return error_oom(err);
	http_add_routes(daemon->http, rest_routes, NULL);
	http_add_routes(daemon->http, web_routes, NULL);
	http_add_routes(daemon->http, e2b_routes, daemon->e2b);
	/* A private port checks the traffic tokens that E2B's API issues. */
	http_set_port_route(daemon->http, &port_route, daemon->e2b);
	return 0;
}

static int listen_on_http(struct daemon *daemon, struct error *err)
{
	struct http_address address;
	int rc = http_listen(daemon->http, &(struct http_listen_params){ 0 }, &address, err);
	if (rc < 0)
		return error_wrap(err, rc, "%s/config.yaml", daemon->store_path);
	if (address.is_exposed)
		log_line("without the setting 'tls', keys and files cross the network as they are");
	return 0;
}

/* Writes nothing until the store's format is known to be ours. */
static int open_store(struct daemon *daemon, const struct daemon_options *options,
                      struct error *err)
{
	int rc = store_lock_acquire(options->store, &daemon->lock_fd, &daemon->store_path, err);
	if (rc < 0)
		return rc;
	if (chdir("/") < 0)
		return error_set(err, errno, "enter /");
	rc = settings_load(daemon->store_path, &daemon->settings, err) ?: open_jobs(daemon, err);
	if (rc < 0)
		return rc;
	rc = options->service ? store_lock_mark_service(daemon->lock_fd, daemon->store_path, err)
	                      : 0;
	if (rc < 0)
		return rc;
	return options->on_demand ? log_to_store(daemon->lock_fd, err) : 0;
}

/* Opens the socket before recovery, which may take long, so that other clients know what they are
 * waiting for. */
static int start(struct daemon *daemon, const struct daemon_options *options, struct error *err)
{
	int rc = open_store(daemon, options, err) ?: register_apis(daemon, err);
	if (rc < 0)
		return rc;
	rc = control_server_listen(daemon->lock_fd, daemon->store_path, &daemon->settings,
	                           daemon->jobs, daemon->http, &daemon->server, err);
	if (rc < 0)
		return rc;
	rc = jobs_serve(daemon->jobs, daemon->settings.mount_path, err);
	if (rc < 0)
		return rc;
	return daemon->settings.listen ? listen_on_http(daemon, err) : 0;
}

static int finish(struct daemon *daemon, struct error *err)
{
	http_free(daemon->http, clock_steady() + SHUTDOWN_GRACE_PERIOD);
	e2b_free(daemon->e2b);
	int rc = jobs_close(daemon->jobs, err);
	if (rc < 0)
		error_prepend(err, "the daemon has stopped, and what was written last is lost");
	control_server_close(daemon->server, rc < 0 ? err : NULL);
	settings_free(&daemon->settings);
	free(daemon->store_path);
	close_fd(&daemon->lock_fd);
	return rc;
}

static void report_start(const struct daemon_options *options, const struct error *failure)
{
	AUTO_BUFFER struct buffer text = { 0 };
	if (!options->on_demand) {
		if (failure)
			(void)fprintf(stderr, "jobfsd: %s\n",
			              text_for_terminal(&text, failure->text));
		else
			(void)sd_notify(false, "READY=1");
		return;
	}
	AUTO_CLOSE int ready = DAEMON_READY_FD;
	json_t *message =
		failure ? json_pack("{s:o}", "error", wire_from_error(failure)) : json_object();
	if (wire_send(&(struct wire){ .fd = ready }, message, NULL, NULL) < 0)
		log_line("the client that started the daemon has gone");
}

static int serve(const struct daemon_options *options)
{
	struct daemon daemon = { .lock_fd = options->on_demand ? DAEMON_LOCK_FD : -1 };
	struct error start_error, err;
	if (options->on_demand)
		fcntl(DAEMON_READY_FD, F_SETFD, FD_CLOEXEC);
	prepare_process();

	bool started = start(&daemon, options, &start_error) == 0;
	if (started) {
		report_start(options, NULL);
		control_server_run(daemon.server);
	}
	bool finished = finish(&daemon, &err) == 0;
	if (!finished)
		log_line("%s", err.text);
	if (!started) /* Reported last, so that the next daemon finds the store unlocked. */
		report_start(options, &start_error);
	/* A service must stay mounted, so after an unmount it fails in order to be restarted. */
	return started && finished && !(options->service && was_unmounted) ? EXIT_SUCCESS
	                                                                   : EXIT_FAILURE;
}

static int clear(const struct daemon_options *options)
{
	struct error err;
	AUTO_FREE char *path = realpath(options->store, NULL);
	if (!path || mountpoint_clear_dead(path, &err) == 0)
		return EXIT_SUCCESS;
	report_start(options, &err);
	return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
	struct daemon_options options = { 0 };
	if (!parse_options(argc, argv, &options)) {
		(void)fputs(usage, stderr);
		return EXIT_USAGE;
	}
	if (options.help)
		return fputs(usage, stdout) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;

	/* OpenSSL's cleanup at exit would free what a detached thread frees as it ends. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
	AUTO_FREE char *store = NULL;
	struct error err;
	if (location_of_own_store(options.store, &store, &err) < 0) {
		report_start(&options, &err);
		return EXIT_FAILURE;
	}
	options.store = store;
	if (options.clear)
		return clear(&options);
	return options.doctor ? doctor_run(options.store, options.json) : serve(&options);
}
