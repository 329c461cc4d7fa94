#include "tests/fuzz/targets.h"

#include <sys/socket.h>

fuzz_target_fn *fuzz_find_target(const char *name)
{
#define RETURN_IF_NAMED(target)                                                                    \
	if (strcmp(name, #target) == 0)                                                            \
		return fuzz_##target;
	FUZZ_TARGETS(RETURN_IF_NAMED)
	fuzz_fail(__FILE__, __LINE__, "a fuzz target has the given name");
}

void fuzz_fail(const char *file, int line, const char *condition)
{
	IGNORE_RESULT(fprintf(stderr, "%s:%d: this is false: %s\n", file, line, condition));
	abort();
}

char *fuzz_string(const char *data, size_t size)
{
	char *text = strndup(data, size);
	REQUIRE(text);
	return text;
}

int fuzz_socket(const char *data, size_t size)
{
	int pair[2];
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0);
	AUTO_CLOSE int writer = pair[1];
	REQUIRE(send(writer, data, size, MSG_DONTWAIT) == (ssize_t)size);
	return pair[0];
}

bool fuzz_equal(const struct buffer *buffer, const char *data, size_t size)
{
	return buffer->size == size && (size == 0 || memcmp(buffer->data, data, size) == 0);
}
