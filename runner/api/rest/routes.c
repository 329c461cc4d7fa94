#include "runner/api/rest/internal.h"

const struct route job_routes[] = {
	{ "GET", "/v1/jobs", handle_list_jobs },
	{ "POST", "/v1/jobs", handle_submit, BODY_JSON },
	{ "GET", "/v1/jobs/{id}", handle_show_job },
	{ "DELETE", "/v1/jobs/{id}", handle_delete },
	{ "POST", "/v1/jobs/{id}/exec", handle_exec, BODY_JSON },
	{ "POST", "/v1/jobs/{id}/finish", handle_finish },
	{ "POST", "/v1/jobs/{id}/cancel", handle_cancel },
	{ "GET", "/v1/jobs/{id}/stream", handle_stream },
	{ "GET", "/v1/jobs/{id}/stream/{last_event_id}", handle_stream },
	{ "GET", "/v1/jobs/{id}/events", handle_list_events },
	{ "GET", "/v1/jobs/{id}/commands/{number}/changes", handle_list_changes },
	{ "GET", "/v1/jobs/{id}/policy", handle_show_policy },
	{ "GET", "/metrics", handle_metrics },
	{ "GET", "/openapi.json", handle_openapi, .is_public = true },
	{ 0 },
};

const struct route file_routes[] = {
	{ "GET", "/v1/jobs/{id}/artifacts", route_list_artifacts },
	{ "GET", "/v1/jobs/{id}/artifacts/{artifact_id}", route_show_artifact },
	{ "GET", "/v1/jobs/{id}/artifacts/{artifact_id}/content", route_artifact_content },
	{ "GET", "/v1/jobs/{id}/artifacts/{artifact_id}/rendered", route_rendered },
	{ "GET", "/v1/jobs/{id}/files/{path}", route_get_file },
	{ "PUT", "/v1/jobs/{id}/files/{path}", route_put_file, BODY_STREAM },
	{ "GET", "/v1/jobs/{id}/archive.zip", route_zip },
	{ "GET", "/v1/jobs/{id}/logs/{name}", route_get_log },
	{ 0 },
};
