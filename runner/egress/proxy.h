/* services.h - what every connection of a job shares. All of it lasts as long as the process. */
#pragma once

#include "runner/egress/dial.h"
#include "runner/egress/reporter.h"
#include "runner/egress/secrets.h"
#include "runner/egress/tls.h"

struct services {
	struct tls *tls;
	struct dialer *dialer;
	struct secrets *secrets;
	struct reporter *reporter;
};
