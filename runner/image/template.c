#include "runner/image/template.h"

#include <string.h>

#include "fs/base/cleanup.h"

int templates_find(const struct templates *templates, const char *name,
                   const struct job_template **out_template, struct error *err)
{
	AUTO_BUFFER struct buffer known = { 0 };
	for (size_t i = 0; i < templates->count; i++) {
		if (strcmp(templates->items[i].name, name) == 0) {
			*out_template = &templates->items[i];
			return 0;
		}
		buffer_printf(&known, "%s%s", i ? ", " : "", templates->items[i].name);
	}
	return error_msg(err, ENOENT,
	                 "there is no template '%.100s' (the daemon found %s under 'templates' in "
	                 "config.yaml when it started)",
	                 name, templates->count ? buffer_text(&known) : "none");
}

const char *templates_effective_name(const struct templates *templates, const char *name)
{
	const struct job_template *unused;
	if (strcmp(name, DEFAULT_TEMPLATE_NAME) == 0 &&
	    templates_find(templates, name, &unused, NULL) < 0)
		return NULL;
	return name;
}
