/* routes.c - the table of the REST API's routes. */
#include "runner/api/rest/rest.h"

#include "runner/api/rest/internal.h"

const struct http_route rest_routes[] = {
	{ "GET", "/v1/jobs", rest_list_jobs },
	{ "POST", "/v1/jobs", rest_submit, BODY_JSON },
	{ "GET", "/v1/jobs/{id}", rest_show_job },
	{ "DELETE", "/v1/jobs/{id}", rest_delete },
	{ "POST", "/v1/jobs/{id}/exec", rest_exec, BODY_JSON },
	{ "POST", "/v1/jobs/{id}/finish", rest_finish },
	{ "POST", "/v1/jobs/{id}/cancel", rest_cancel },
	{ "GET", "/v1/jobs/{id}/stream", rest_stream_events },
	{ "GET", "/v1/jobs/{id}/stream/{last_event_id}", rest_stream_events },
	{ "GET", "/v1/jobs/{id}/events", rest_list_events },
	{ "GET", "/v1/jobs/{id}/commands/{number}/changes", rest_list_changes },
	{ "GET", "/v1/jobs/{id}/policy", rest_show_policy },
	{ "GET", "/metrics", rest_metrics },
	{ "GET", "/openapi.json", rest_openapi, .is_public = true },

	{ "GET", "/v1/jobs/{id}/artifacts", rest_list_artifacts },
	{ "GET", "/v1/jobs/{id}/artifacts/{artifact_id}", rest_show_artifact },
	{ "GET", "/v1/jobs/{id}/artifacts/{artifact_id}/content", rest_artifact_content },
	{ "GET", "/v1/jobs/{id}/artifacts/{artifact_id}/rendered", rest_rendered },
	{ "GET", "/v1/jobs/{id}/files/{path}", rest_get_file },
	{ "PUT", "/v1/jobs/{id}/files/{path}", rest_put_file, BODY_STREAM },
	{ "GET", "/v1/jobs/{id}/archive.zip", rest_zip },
	{ "GET", "/v1/jobs/{id}/logs/{name}", rest_get_log },

	{ "POST", "/v1/jobs/{id}/commit", rest_commit, BODY_JSON },
	{ "GET", "/v1/images", rest_list_images },
	{ "GET", "/v1/images/{path}", rest_show_image },
	{ "DELETE", "/v1/images/{path}", rest_delete_image },
	{ 0 },
};
