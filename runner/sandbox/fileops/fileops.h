/* fileops.h - a process that init forks to work on files for the daemon, with the job's rights.
 *
 * So the daemon resolves no path that a job controls and never touches its own mount, and init
 * waits for no file. The job can stop or kill a fileops process, but can't trace it or reach its
 * descriptors.
 *
 * Each has a socket of its own (see wire.h), and ends when that closes. Paths and names are wire
 * bytes, and a path is absolute. Any answer may be {error} instead, after which it ends. It refuses
 * every path in /proc, where /proc/self would show a copy of init.
 *
 * To replace a file whole:
 *
 *   {op: "stage", path, tags?,  {inode?} of a new file, and {} once all from the pipe is in it
 *    anywhere?} and a pipe
 *   {op: "prepare"}             {inode, name}: the path's directory, made by now, and a free name
 *   {op: "place"}               {path, replaced} once it has renamed that to the path, which is
 *                               given without links
 *
 * Among the artifacts the new file has no name, so that nothing is left of it whoever dies. Only
 * then is its inode given, and between the last two requests the daemon gives it the free name,
 * which, unlike a name from linkat(), gets no record and no event.
 * Unless it may go `anywhere`, the path must lead to the artifacts, and a last link is replaced.
 *
 * The rest, where an entry is {path, mode, size, modified, owner?, group?, target?, tags?}, and
 * names no owner or group that is the process's own:
 *
 *   {op: "stat", path}          {entries: [entry]}
 *   {op: "list", path, depth}   {entries, more}, until there are no more
 *   {op: "open", path}          {size}; and then for {op: "send", start, end} and a pipe, {}
 *   {op: "mkdir", path}         as "stat"
 *   {op: "move", path, to}      as "stat" of `to`
 *   {op: "remove", path}        {}
 *   {op: "watch", path,         {}, and then {path, change, entry?} for each enum file_event
 *    recursive, with_entries}
 */
#pragma once

#include "runner/sandbox/common/spec.h"

#include <stdbool.h>

/* A file's tags are its extended attributes with this prefix. */
#define FILE_XATTR_PREFIX "user.e2b."

enum file_event {
	FILE_EVENT_CREATED,
	FILE_EVENT_WRITTEN,
	FILE_EVENT_REMOVED,
	FILE_EVENT_MOVED_FROM,
	FILE_EVENT_ATTRIB, /* its mode, times or attributes */
};

/* In a child of init, with the rights that the work is to have. `remount_result` is a socket for
 * message_await_remount(), or -1. */
_Noreturn void fileops_serve(int socket, int remount_result, const struct sandbox_spec *spec);
