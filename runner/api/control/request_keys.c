/* The requests for keys. */
#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/json.h"
#include "fs/base/units.h"
#include "runner/service/keys.h"
#include "runner/api/control/connection.h"

int request_create_key(struct connection *connection, const json_t *request, json_t **out_result,
                       struct error *err)
{
	AUTO_FREE char *note = wire_to_bytes(json_object_get(request, "note"));
	struct key_order order = {
		.tenant = text_at(request, "tenant"),
		.lifetime = integer_at(request, "lifetime"),
		.note = note,
	};
	struct key key;
	char secret[KEY_SECRET_SIZE];
	int rc = order.tenant
	                 ? jobs_create_key(connection->service->jobs, &order, &key, secret, err)
	                 : error_malformed(err, "tenant");
	if (rc < 0)
		return rc;
	return request_give(
		json_pack("{s:s, s:s, s:s, s:s?}", "key", secret, "key_id", key.id, "tenant",
	                  key.tenant, "expires_at",
	                  key.expires_at == NEVER ? NULL : time_format(key.expires_at).text),
		out_result, err);
}

int request_keys(struct connection *connection, const json_t *request, json_t **out_result,
                 struct error *err)
{
	int rc = jobs_list_keys(connection->service->jobs, connection_send_row, connection, err);
	return rc < 0 ? rc : request_give(json_object(), out_result, err);
}

int request_revoke_key(struct connection *connection, const json_t *request, json_t **out_result,
                       struct error *err)
{
	AUTO_FREE char *id = wire_to_bytes(json_object_get(request, "key_id"));
	int rc = id ? jobs_revoke_key(connection->service->jobs, id, err)
	            : error_malformed(err, "key_id");
	if (rc == 0)
		http_cut_key(connection->service->http, id);
	return rc < 0 ? rc : request_give(json_object(), out_result, err);
}
