#include "runner/sandbox/common/protocol.h"

#include <sys/mman.h>
#include <unistd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"

bool message_is_event(const json_t *message, const char *event)
{
	return strcmp(json_get_text_or_empty(message, "event"), event) == 0;
}

json_t *message_from_error(const struct error *err)
{
	return json_pack("{s:o}", "error", wire_from_error(err));
}

int message_to_error(const json_t *message, struct error *err)
{
	const json_t *failure = json_object_get(message, "error");
	return failure ? wire_to_error(failure, err) : 0;
}

/* Not json_loadfd(), which reads a byte at a time. */
json_t *message_load_file(int file)
{
	size_t size = (size_t)lseek(file, 0, SEEK_END);
	char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
	if (text == MAP_FAILED)
		return NULL;
	json_t *json = json_loadb(text, size, 0, NULL);
	munmap(text, size);
	return json;
}

int message_await_remount(int socket, struct error *err)
{
	CLEANUP(wire_free) struct wire wire = { socket };
	AUTO_JSON json_t *result = NULL;
	int64_t deadline = clock_steady() + REMOUNT_SECONDS_MAX * SECOND;
	if (wire_receive(&wire, deadline, &result, NULL, NULL) < 0)
		return error_msg(err, ETIMEDOUT, "the check for replaced files didn't finish");
	return message_to_error(result, err);
}
