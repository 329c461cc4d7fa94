/* unpacker_protocol.h - the requests that jobfs-unpacker takes, and the stream of records in which
 * an image travels between it and the daemon.
 *
 * The unpacker is a child (see child.h) with its parent's rights. It serves one request and ends,
 * and may be killed at any moment, as it is when the thread that started it ends. Requests are
 * messages of wire.h, with paths encoded by wire_from_bytes(). `tmpdir` is where it may keep an
 * unnamed file, if it must read something twice. `stream` is a pipe or a socket.
 *
 *   {import: true, tmpdir, ref?}   with the descriptors [source, stream]
 *       Writes the image to `stream`, and sends no reply. `source` is a directory, a file or a
 *       pipe. `ref` picks one of several images in it by name or tag.
 *
 *   {template: PATH}
 *       Replies {error}, {directory: its real path}, or {version}: ASCII text that differs for
 *       another path and after each change of the tarball. After that reply, an empty message with
 *       [stream] has the tarball written there as one layer. Its files are 0:0 with mode 0755 or
 *       0644, and it has no FIFOs, attributes, whiteouts, or paths with "..".
 *
 *   {export: NAME, tmpdir}         with the descriptors [stream, archive]
 *       Reads an image from `stream`, writes an OCI archive to the empty file or the pipe
 *       `archive`, and replies {} or {error}. The archive is whole only after {}. A HARD_LINK
 *       must repeat its file's metadata here, since podman and Docker apply them.
 *
 * A stream is CONFIG, then one or more layers from the lowest up, then END. A layer is LAYER and
 * its entries. An entry is followed by its XATTRs, and a FILE then by its DATA. PROGRESS and
 * WARNING may come anywhere, and so may FAILURE, which ends the stream. Digests are checked as the
 * bytes pass, so nothing may be kept before END.
 */
#pragma once

#include "fs/base/buffer.h"
#include "fs/base/error.h"

#define UNPACKER_PROGRAM "jobfs-unpacker"

#define STREAM_CONFIG_BYTES_MAX (4 * MIB)
#define STREAM_DATA_BYTES_MAX (256 * KIB) /* of any record but CONFIG */
#define STREAM_BYTES_MAX (128 * GIB)      /* the sizes of all files, attributes and entries */
#define STREAM_ENTRY_BYTES (4 * KIB)      /* what an entry counts as, beside its size */

enum {
	STREAM_LAYERS_MAX = 500,
	STREAM_ENTRIES_MAX = 4000000,
	STREAM_PATH_BYTES_MAX = 4000,
	STREAM_DEPTH_MAX = 256,
};

enum stream_kind {
	/* Entries, which have a `path`. A later one replaces an earlier one, but a directory over a
	 * directory changes only its metadata. Parents may be missing, or be symbolic links. */
	STREAM_DIRECTORY,
	STREAM_FILE,      /* of `size` bytes; what no DATA covers is a hole */
	STREAM_SYMLINK,   /* to `target`, which is any text but "" */
	STREAM_HARD_LINK, /* to the path `target`, of any layer so far, whose metadata stay */
	STREAM_FIFO,
	STREAM_DEVICE,   /* is left out, but still replaces what is at `path` */
	STREAM_WHITEOUT, /* removes what lower layers have at `path`, and nothing of this layer */
	STREAM_OPAQUE,   /* as a WHITEOUT of each name in the directory `path` */

	STREAM_XATTR,    /* of a DIRECTORY or a FILE: `path` is its name, and `bytes` its value */
	STREAM_DATA,     /* `bytes` at `offset`, which ascends and stays within the file's size */
	STREAM_CONFIG,   /* `bytes` is an OCI configuration; a flat source gets a minimal one */
	STREAM_LAYER,    /* starts a layer */
	STREAM_PROGRESS, /* `offset` of the source's `size` bytes are read; 0 is an unknown size */
	STREAM_WARNING,  /* `bytes` is a line for the user */
	STREAM_FAILURE,  /* `bytes` is the reason; image_stream_read() returns it as an error */
	STREAM_END,
};

/* A path is relative and clean: no ".", ".." or empty component. "" is the top, which only a
 * DIRECTORY or an OPAQUE may name. What doesn't apply is 0, or NULL for a writer and "" for a
 * reader. */
struct stream_record {
	enum stream_kind kind;
	const char *path, *target;
	uint32_t mode;     /* 07777 at most */
	uint32_t uid, gid; /* as the image has them, so perhaps above 65535 */
	int64_t mtime;     /* in nanoseconds */
	uint64_t size, offset;
	const char *bytes; /* a reader gets a NUL after them */
	size_t length;
};

static inline bool stream_is_entry(enum stream_kind kind)
{
	return kind <= STREAM_OPAQUE;
}

/* Whether an XATTR may have this name and size: one of "user." that Linux allows, and that means
 * nothing to overlayfs or to our mount. */
bool stream_keeps_xattr(const char *name, size_t value_size);

/* Readers and writers borrow their descriptors, and serve one thread at a time. Initialize either
 * as { .fd = fd, .cancel_fd = a descriptor or -1 }; the rest is private. They return -ECANCELED
 * once `cancel_fd` is readable or hung up, for which a writer's `fd` must be non-blocking. */

struct stream_writer {
	int fd, cancel_fd;
	struct buffer pending;
};

/* Buffers the record, and flushes after PROGRESS, FAILURE and END. It cuts DATA of any length into
 * records that fit. -EPIPE if the reader has gone, provided that SIGPIPE is ignored. */
MUST_CHECK int image_stream_write(struct stream_writer *writer, const struct stream_record *record,
                                  struct error *err);
void stream_writer_free(struct stream_writer *writer);

struct stream_reader {
	int fd, cancel_fd;
	struct buffer input, payload;
	size_t consumed;       /* of `input` */
	enum stream_kind last; /* the last entry or DATA, or CONFIG or LAYER */
	bool has_config;
	uint64_t layers, entries, bytes, file_size, file_offset;
};

/* Gives the next record, whose pointers last until the next call. The writer is not trusted: this
 * checks the order, the limits and the rules above, all but the JSON of CONFIG. Returns -EPROTO or
 * -EFBIG if they are broken, -EINVAL for FAILURE, and -EPIPE if it stops before END. */
MUST_CHECK int image_stream_read(struct stream_reader *reader, struct stream_record *out_record,
                                 struct error *err);
void stream_reader_free(struct stream_reader *reader);
