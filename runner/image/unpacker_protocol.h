/* unpacker_protocol.h - what the daemon asks of jobfs-unpacker, which answers once and ends (see
 * wire.h).
 *
 *   {store, rootfs}    {path} of the root, with a lease if that is in the cache; or {error}
 *   {store, keep}      {} once the cache holds nothing but what is leased and the present content
 *                      of the tarballs in `keep`; or {error}
 *
 * It may be killed at any moment.
 */
#pragma once

#define UNPACKER_PROGRAM "jobfs-unpacker"
