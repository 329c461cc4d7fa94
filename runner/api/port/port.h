/* port.h - passing a request for a port's host name on to the server in that job.
 *
 * Whoever knows the name is admitted, but to a job with private ports only with its traffic token.
 * None of our own routes is served under that name.
 */
#pragma once

#include "runner/api/http/route.h"

extern const struct http_route port_route;
