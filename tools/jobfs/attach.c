#include "tools/jobfs/attach.h"

#include <pthread.h>
#include <signal.h>

#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "tools/jobfs/client/connect.h"
#include "tools/jobfs/client/request.h"

enum {
	INTERRUPTED_DRAIN_SECONDS = 2
};

static int send_request(const struct invocation *call, json_t *request, char **argv,
                        struct wire *wire, struct error *err)
{
	json_t *command = wire_from_vector((const char *const *)argv);
	if (json_object_set_new(request, "command", command) < 0 ||
	    json_object_update_new(request, terminal_describe()) < 0)
		return error_oom(err);
	int rc = connect_to_daemon(call->store, CONNECT_AUTOSTART, wire, err);
	return rc < 0 ? rc : wire_send(wire, json_incref(request), NULL, err);
}

/* A command that has no stderr has a terminal. */
static int start_pumps(void *pumps, int pipes[3], struct error *err)
{
	if (pipes[STDERR_FILENO] < 0)
		terminal_make_raw();
	return pumps_start(pumps, pipes, err);
}

static int exit_code_of(const json_t *result)
{
	return summary_exit_code(json_object_get(result, "command"));
}

static void *exit_later(void *exit_code)
{
	sleep(INTERRUPTED_DRAIN_SECONDS);
	terminal_restore();
	_exit((int)(intptr_t)exit_code);
}

/* Makes this process exit soon even if nobody reads its output. A caller that killed the command by
 * signalling us expects us to end too. */
static void limit_drain(int exit_code)
{
	pthread_t thread;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): a thread's one argument is a pointer. */
	if (pthread_create(&thread, NULL, exit_later, (void *)(intptr_t)exit_code) == 0)
		pthread_detach(thread);
}

static int await_result(struct wire *wire, struct pumps *pumps, json_t **result,
                        enum signal_cause *out_cause, struct error *err)
{
	struct signal_forwarder *forwarder = NULL;
	int rc = signals_forward(wire, &forwarder, err);
	if (rc < 0)
		return rc;
	rc = request_await(wire,
	                   &(struct reply_handlers){ .streams = start_pumps, .context = pumps },
	                   result, err);
	*out_cause = signals_stop(forwarder, exit_code_of(*result));
	if (*out_cause != SIGNAL_CAUSE_NONE)
		limit_drain(exit_code_of(*result));
	if (rc == -ECONNRESET)
		return error_msg(
			err, ECONNRESET,
			"the daemon was lost, and the job with it; its files so far are kept: "
			"see 'jobfs ls'");
	return rc;
}

int attach_run_command(const struct invocation *call, json_t *request, char **argv,
                       json_t **out_result, struct error *err)
{
	/* If our reader leaves, the command gets SIGPIPE. We stay to report how it ended. */
	(void)signal(SIGPIPE, SIG_IGN);
	AUTO_JSON json_t *owned = request, *result = NULL;
	struct pumps *pumps = pumps_new();
	if (!pumps)
		return error_oom(err);

	struct wire wire = { .fd = -1 };
	enum signal_cause cause = SIGNAL_CAUSE_NONE;
	int rc = send_request(call, owned, argv, &wire, err);
	if (rc == 0)
		rc = await_result(&wire, pumps, &result, &cause, err);
	connect_close(&wire);
	int drain_rc = pumps_finish(pumps, rc < 0 || summary_has_output(result, call->quiet),
	                            rc < 0 ? NULL : err);
	if (rc < 0)
		return rc;
	const json_t *command = json_object_get(result, "command");
	if (!json_object_get(command, "exit_code")) {
		*out_result = TAKE(result);
		return 0;
	}

	summary_print_command(result, call->quiet);
	/* A shell that got the same Ctrl-C ends its loop or script only if we die of it. */
	if (cause == SIGNAL_CAUSE_CTRL_C)
		(void)raise(SIGINT);
	if (drain_rc == 0 && exit_code_of(result) == 0 && json_get_flag(command, "output_cut"))
		return error_msg(
			err, EPIPE,
			"the job was ended before all of its output was read: see 'jobfs logs'");
	return drain_rc ?: exit_code_of(result);
}
