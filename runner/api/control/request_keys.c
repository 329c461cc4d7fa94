/* request_keys.c - the requests that create, list and revoke API keys. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "runner/api/control/connection.h"
#include "runner/service/keys.h"

int control_handle_create_key(struct control_connection *connection, const json_t *request,
                              json_t **out_result, struct error *err)
{
	AUTO_FREE char *note = wire_to_bytes(json_object_get(request, "note"));
	struct api_key_params params = {
		.tenant = json_get_text(request, "tenant"),
		.lifetime = json_get_integer(request, "lifetime"),
		.note = note,
	};
	struct api_key key;
	char secret[KEY_SECRET_SIZE];
	int rc = params.tenant
	                 ? jobs_create_key(connection->service->jobs, &params, &key, secret, err)
	                 : error_malformed_request(err, "tenant");
	if (rc < 0)
		return rc;
	return control_set_result(
		json_pack("{s:s, s:s, s:s, s:s?}", "key", secret, "key_id", key.id, "tenant",
	                  key.tenant, "expires_at",
	                  key.expires_at == NEVER ? NULL : time_format(key.expires_at).text),
		out_result, err);
}

int control_handle_keys(struct control_connection *connection, const json_t *request,
                        json_t **out_result, struct error *err)
{
	int rc = jobs_list_keys(connection->service->jobs, control_send_row, connection, err);
	return rc < 0 ? rc : control_set_result(json_object(), out_result, err);
}

int control_handle_revoke_key(struct control_connection *connection, const json_t *request,
                              json_t **out_result, struct error *err)
{
	AUTO_FREE char *id = wire_to_bytes(json_object_get(request, "key_id"));
	int rc = id ? jobs_revoke_key(connection->service->jobs, id, err)
	            : error_malformed_request(err, "key_id");
	if (rc == 0)
		http_disconnect_key(connection->service->http, id);
	return rc < 0 ? rc : control_set_result(json_object(), out_result, err);
}
