/* meter.h - the daemon's progress as one line on stderr, if that is a terminal.
 *
 * Ownership: start one zeroed, and call meter_clear() before anything else is printed.
 */
#pragma once

#include "fs/base/wire.h"

struct meter {
	int width; /* of what it shows now */
};

/* `progress` is {step, done, total}. */
void meter_draw(struct meter *meter, const json_t *progress);
void meter_clear(struct meter *meter);
