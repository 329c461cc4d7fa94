/* serve.c - `jobfs serve`, which turns the daemon's HTTP listener on or off, and `jobfs port`. */
#include <fcntl.h>

#include "fs/base/io.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "tools/jobfs/client/output.h"
#include "tools/jobfs/client/request.h"
#include "tools/jobfs/command.h"

/* The file is read here, since the daemon opens no path that a caller names. */
static int option_pem(struct invocation *call, const char *key, const char *path, struct error *err)
{
	AUTO_BUFFER struct buffer text = { 0 };
	int rc = io_read_file(AT_FDCWD, path, MIB, &text, err);
	if (rc < 0)
		return rc;
	return option_bytes(call, key, buffer_text(&text), err);
}

static const struct option_spec options[] = {
	{ "--tls-cert", "FILE", "serve HTTPS with this certificate and its chain, in PEM form",
	  option_pem, "tls_cert" },
	{ "--tls-key", "FILE", "the certificate's private key", option_pem, "tls_key" },
	{ "--tenant", "NAME", "whose jobs the sign-in link shows (default: default)", option_bytes,
	  "tenant" },
	{ "--off", NULL, "stop listening, and close the open connections", option_flag, "off" },
	{ 0 },
};

static const char *find_usage_error(const struct invocation *call)
{
	const json_t *given = call->request;
	if (json_object_get(given, "off") && (call->operands[0] || json_object_size(given) > 1))
		return "--off takes no address and no other option";
	if (!json_object_get(given, "tls_cert") != !json_object_get(given, "tls_key"))
		return "--tls-cert and --tls-key need each other";
	return NULL;
}

static int serve(const struct invocation *call, struct error *err)
{
	const char *usage_error = find_usage_error(call);
	if (usage_error) {
		output_message("%s", usage_error);
		return EXIT_USAGE;
	}
	json_t *request = invocation_request(call, "serve", NULL);
	if (call->operands[0] &&
	    json_object_set_new(request, "address", wire_from_bytes(call->operands[0])) < 0) {
		json_decref(request);
		return error_oom(err);
	}
	AUTO_JSON json_t *result = NULL;
	int rc = request_make(call->store, request, NULL, &result, err);
	if (rc < 0)
		return rc;

	if (json_get_flag(result, "exposed"))
		output_message("warning: without --tls-cert, "
		               "keys and files cross the network as they are");
	json_object_del(result, "exposed");
	const char *url = json_get_text(result, "url");
	if (call->json) {
		output_json(result);
	} else if (url) {
		output_path(url);
		rc = output_flush(err);
		output_message("sign in with this link, which works once and for 15 minutes: %s",
		               json_get_text(result, "sign_in_url"));
	}
	return rc;
}

const struct cli_command cmd_serve = {
	.name = "serve",
	.operands = "[HOST:PORT]",
	.summary = "Turn on the HTTP API and the web page, and print their URL",
	.options = options,
	.max_operands = 1,
	.supports_json = true,
	.run = serve,
};

static int show_port(const struct invocation *call, struct error *err)
{
	uint64_t number = 0;
	if (count_parse(call->operands[1], &number, NULL) < 0 || number < 1 ||
	    number > UINT16_MAX) {
		output_message("'%.100s' is not a port: give a number from 1 to %d",
		               call->operands[1], UINT16_MAX);
		return EXIT_USAGE;
	}
	AUTO_JSON json_t *result = NULL;
	int rc = request_make(call->store,
	                      json_pack("{s:s, s:s, s:i}", "op", "port", "job", call->operands[0],
	                                "port", (int)number),
	                      NULL, &result, err);
	if (rc == 0 && call->json)
		output_json(result);
	else if (rc == 0)
		output_path(json_get_text_or_empty(result, "url"));
	return rc;
}

const struct cli_command cmd_port = {
	.name = "port",
	.operands = "JOB N",
	.summary = "Print a URL that reaches a server on a job's port",
	.min_operands = 2,
	.max_operands = 2,
	.supports_json = true,
	.takes_job_id = true,
	.run = show_port,
};
