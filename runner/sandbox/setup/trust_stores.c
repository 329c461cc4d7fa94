/* trust_stores.c - leading TLS clients to the job's CA (see mount_plan.h). */
#include "runner/sandbox/setup/mount_plan.h"

void mount_plan_add_trust_stores(struct mount_plan *plan)
{
	if (plan->spec->networked)
		mount_plan_add(plan, MOUNT_ENTRY_CA_BUNDLE, NEED_OPTIONAL,
		               "/etc/ssl/certs/ca-certificates.crt", CA_BUNDLE_PATH);
}
