/* request_serve.c - the requests that turn HTTP on and off, and the one for a port's URL. */
#include "fs/base/cleanup.h"
#include "fs/base/json.h"
#include "runner/api/control/connection.h"
#include "runner/api/control/decode.h"
#include "runner/job/lifecycle/lifetime.h"
#include "runner/job/network/port.h"
#include "runner/service/keys.h"

int control_handle_serve(struct control_connection *connection, const json_t *request,
                         json_t **out_result, struct error *err)
{
	struct http *http = connection->service->http;
	if (json_get_flag(request, "off")) {
		http_stop_listening(http);
		return control_set_result(json_pack("{s:n}", "url"), out_result, err);
	}
	AUTO_FREE char *address = NULL;
	AUTO_FREE char *cert = NULL;
	AUTO_FREE char *key = NULL;
	AUTO_FREE char *tenant = NULL;
	int rc = decode_bytes(request, "address", &address, err)
	                 ?: decode_bytes(request, "tls_cert", &cert, err);
	if (rc < 0)
		return rc;
	rc = decode_bytes(request, "tls_key", &key, err)
	             ?: decode_bytes(request, "tenant", &tenant, err);
	if (rc < 0)
		return rc;
	if (!cert != !key)
		return error_malformed_request(err, "tls_key");

	struct ticket ticket;
	struct http_address listener;
	rc = http_issue_ticket(http, tenant ?: DEFAULT_TENANT_NAME, &ticket, err);
	if (rc < 0)
		return rc;
	rc = http_listen(http, &(struct http_listen_params){ address, cert, key }, &listener, err);
	if (rc < 0)
		return rc;
	return control_set_result(json_pack("{s:s, s:s++, s:b}", "url", listener.url, "sign_in_url",
	                                    listener.url, "/signin?ticket=", ticket.text, "exposed",
	                                    listener.is_exposed),
	                          out_result, err);
}

int control_handle_port(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	struct catalog_entry job;
	struct http_address listener = { 0 };
	json_int_t number = json_get_integer(request, "port");
	int rc = control_find_job(connection, request, &job, err);
	if (rc < 0)
		return rc;
	AUTO_JOB struct job *running = job_get(connection->service->jobs, &job);
	rc = port_check(running, (uint64_t)number, err);
	if (rc == 0 && jobs_get_lifetime(connection->service->jobs, &job,
	                                 &(struct job_lifetime){ 0 }, NULL) < 0)
		return error_msg(err, ESRCH, "the job '%s' has ended, and its ports with it",
		                 job.name);
	rc = rc ?: http_ensure_listening(connection->service->http, &listener, err);
	if (rc < 0)
		return rc;
	json_t *url = json_sprintf("%s://%d-%s.%s", listener.port_origin.scheme, (int)number,
	                           job.token, listener.port_origin.authority);
	json_t *listening = json_get_flag(request, "probe")
	                            ? json_boolean(port_has_listener(connection->service->jobs,
	                                                             &job, (uint16_t)number))
	                            : NULL;
	return control_set_result(json_pack("{s:s, s:I, s:o, s:o*}", "job_id", job.name, "port",
	                                    number, "url", url, "listening", listening),
	                          out_result, err);
}
