#include "runner/image/template.h"

#include <string.h>

#include "fs/base/cleanup.h"

/* A NULL tenant may use every template. */
static bool may_use(const struct job_template *template, const char *tenant)
{
	for (char **allowed = template->tenants; tenant && allowed && *allowed; allowed++)
		if (strcmp(*allowed, tenant) == 0)
			return true;
	return !tenant || !template->tenants;
}

int templates_find_for(const struct templates *templates, const char *tenant, const char *name,
                       const struct job_template **out_template, struct error *err)
{
	AUTO_BUFFER struct buffer known = { 0 };
	for (size_t i = 0; i < templates->count; i++) {
		if (!may_use(&templates->items[i], tenant))
			continue;
		if (strcmp(templates->items[i].name, name) == 0) {
			*out_template = &templates->items[i];
			return 0;
		}
		buffer_printf(&known, "%s%s", known.size ? ", " : "", templates->items[i].name);
	}
	return error_msg(err, ENOENT,
	                 "there is no template '%.100s' (the daemon found %s under 'templates' in "
	                 "config.yaml when it started)",
	                 name, known.size ? buffer_text(&known) : "none");
}

int templates_find(const struct templates *templates, const char *name,
                   const struct job_template **out_template, struct error *err)
{
	return templates_find_for(templates, NULL, name, out_template, err);
}

const char *templates_effective_name(const struct templates *templates, const char *name)
{
	const struct job_template *unused;
	if (strcmp(name, DEFAULT_TEMPLATE_NAME) == 0 &&
	    templates_find(templates, name, &unused, NULL) < 0)
		return NULL;
	return name;
}
