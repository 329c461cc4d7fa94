#include "runner/api/e2b/e2b.h"

#include "fs/base/cleanup.h"
#include "runner/api/e2b/files/watchers.h"
#include "runner/api/e2b/sandboxes.h"

struct e2b *e2b_new(struct jobs *jobs)
{
	struct e2b *e2b = malloc(sizeof(*e2b));
	if (!e2b)
		return NULL;
	*e2b = (struct e2b){ sandboxes_new(jobs), watchers_new(jobs) };
	if (!e2b->sandboxes || !e2b->watchers)
		e2b_free(TAKE(e2b));
	return e2b;
}

void e2b_free(struct e2b *e2b)
{
	if (!e2b)
		return;
	watchers_free(e2b->watchers);
	sandboxes_free(e2b->sandboxes);
	free(e2b);
}
