#include "tools/jobfsd/http/jobs/handlers.h"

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
