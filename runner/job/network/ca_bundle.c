/* ca_bundle.c - the certificates that a job and its egress proxy trust. */
#include "runner/job/network/egress.h"

#include <fcntl.h>
#include <string.h>

#include "fs/base/io.h"
#include "fs/base/text.h"

#define PEM_END "-----END CERTIFICATE-----"
#define FILE_BYTES_MAX (4 * MIB)

/* The system's bundle on Debian and on Fedora. */
static const char *const system_files[] = { "/etc/ssl/certs/ca-certificates.crt",
	                                    "/etc/pki/tls/certs/ca-bundle.crt" };

size_t ca_bundle_add(struct buffer *bundle, const char *text)
{
	size_t count = 0;
	for (const char *begin; (begin = strstr(text, PEM_BEGIN));) {
		text = strchrnul(begin + strlen(PEM_BEGIN), '-');
		if (!text_starts(text, PEM_END))
			continue;
		buffer_append(bundle, begin, (size_t)(text - begin));
		buffer_printf(bundle, PEM_END "\n");
		count++;
	}
	return count;
}

void ca_bundle_add_system(struct buffer *bundle)
{
	for (size_t i = 0; i < ARRAY_SIZE(system_files); i++) {
		AUTO_BUFFER struct buffer text = { 0 };
		if (io_read_file(AT_FDCWD, system_files[i], FILE_BYTES_MAX, &text, NULL) == 0 &&
		    ca_bundle_add(bundle, buffer_text(&text)) > 0)
			return;
	}
}
