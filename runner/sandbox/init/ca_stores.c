#include "runner/sandbox/init/ca_stores.h"

#include <sys/sendfile.h>
#include <unistd.h>

#include "runner/sandbox/common/spec.h"

int ca_stores_fill(int ca_bundle, int file, struct error *err)
{
	off_t size = lseek(file, 0, SEEK_END);
	if (lseek(ca_bundle, 0, SEEK_SET) < 0 ||
	    sendfile(ca_bundle, file, &(off_t){ 0 }, (size_t)size) != size)
		return error_msg(err, ENOMEM, "the job has no memory left for " CA_BUNDLE_PATH);
	return 0;
}
