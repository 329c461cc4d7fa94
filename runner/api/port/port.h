/* port.h - forwards a request for a port's host name to the server in that job.
 *
 * Whoever knows the name is let in, but a job with private ports also requires its traffic token.
 * None of the daemon's own routes is served under such a name.
 */
#pragma once

#include "runner/api/http/route.h"

extern const struct http_route port_route;
