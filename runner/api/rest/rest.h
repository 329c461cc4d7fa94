/* rest.h - the REST API for jobs and their files. docs/http.md and openapi.json describe it. */
#pragma once

#include "runner/api/http/route.h"

/* For http_add_routes(). The routes need no context. */
extern const struct http_route rest_routes[];
