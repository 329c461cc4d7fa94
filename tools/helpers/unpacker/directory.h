/* directory.h - turns a directory into entries of the stream.
 *
 * No link in it is followed, whatever is renamed meanwhile, and no mount in it is entered. What the
 * process's own user and group own becomes root's.
 */
#pragma once

#include "tools/helpers/unpacker/sender.h"

MUST_CHECK int directory_send(struct image_sender *sender, int directory, struct error *err);
