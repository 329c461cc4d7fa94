/* plan_root.c - the part of a job's plan that says what its root is, and whom it runs as. */
#include <string.h>

#include "fs/base/cleanup.h"
#include "fs/base/wire.h"
#include "fs/tree/quota.h"
#include "runner/job/context.h"
#include "runner/job/plan.h"

/* No tenant has this number, so a search under it finds only shared images. */
#define SHARED_IMAGES_ONLY INT64_MAX

static const struct job_template no_template;

static const struct job_template *template_of(const struct job_plan *plan)
{
	return plan->template ?: &no_template;
}

static int error_fixed(const struct job_plan *plan, const char *field, struct error *err)
{
	return error_msg(err, EPERM, "the template '%s' sets '%s', which a request can't change",
	                 plan->template->name, field);
}

static bool differ(const char *one, const char *other)
{
	return one && other && strcmp(one, other) != 0;
}

static int check_template(const struct job_plan *plan, struct error *err)
{
	const struct job_spec *spec = &plan->spec;
	const struct job_template *template = template_of(plan);
	if (differ(template->image, spec->image))
		return error_fixed(plan, "image", err);
	if (differ(template->user, spec->user))
		return error_fixed(plan, "user", err);
	if (template->writable_root && spec->writable_root &&
	    template->writable_root != spec->writable_root)
		return error_fixed(plan, "writable_root", err);
	if (template->rootfs && (spec->image || spec->writable_root == CHOICE_YES))
		return error_msg(
			err, EPERM,
			"the template '%s' has a read-only 'rootfs' of its own, so it takes "
			"no image and no writable root",
			template->name);
	return 0;
}

static bool has_root(const struct revision_root *root)
{
	return root->image || root->volume;
}

/* Whether `name` stands for the image, or did when a job started on it. */
static bool names_image(const char *name, const struct revision_root *root)
{
	size_t size = root->image ? strlen(root->image_name) : 0;
	return size > 0 && strncmp(name, root->image_name, size) == 0 &&
	       (!name[size] || strcmp(name + size, ":latest") == 0);
}

/* A root's changes make sense only on the image on which they were made. */
static int check_origin(const struct job_plan *plan, const char *image, struct error *err)
{
	const struct revision_root *origin = &plan->root.origin;
	if (origin->is_elsewhere && !image && !template_of(plan)->rootfs)
		return error_msg(err, EXDEV,
		                 "start from '%.100s': its root stayed on the host that ran it, so "
		                 "name the image to use with its artifacts",
		                 plan->spec.from);
	if (!has_root(origin) ||
	    (!template_of(plan)->rootfs && (!image || names_image(image, origin))))
		return 0;
	int rc = error_msg(err, EINVAL,
	                   "start from '%.100s': it brings its own root, so name no other, or take "
	                   "just its artifacts as an input job",
	                   plan->spec.from);
	return plan_field_error(plan, "from", rc, err);
}

/* A shared image comes first, as a tenant can commit one of the same name. */
static int find_template_image(struct jobs *jobs, const struct job_plan *plan,
                               struct image **out_image, struct error *err)
{
	const char *name = plan->template->image;
	if (images_find(jobs->images, SHARED_IMAGES_ONLY, name, out_image, NULL) == 0)
		return 0;
	return images_find(jobs->images, plan->tenant_id, name, out_image, err);
}

/* A root from outside the template must be one that a job of the template could have made. */
static int check_origin_for_template(struct jobs *jobs, const struct job_plan *plan,
                                     struct error *err)
{
	const struct job_template *template = template_of(plan);
	const struct revision_root *origin = &plan->root.origin;
	if (!plan->template || !differ(template->name, origin->template ?: ""))
		return 0;
	AUTO_IMAGE struct image *image = NULL;
	int rc = template->image ? find_template_image(jobs, plan, &image, err) : 0;
	if (rc < 0)
		return rc;
	bool limits_changes = template->user || template->writable_root == CHOICE_NO;
	if ((!image || image == origin->image) && !(limits_changes && origin->volume))
		return 0;
	return error_msg(err, EPERM,
	                 "start from '%.100s': it brings a root that the template '%s' doesn't "
	                 "allow, so start from a job of that template, or take just its artifacts "
	                 "as an input job",
	                 plan->spec.from, template->name);
}

static int resolve_image(struct jobs *jobs, struct job_plan *plan, struct error *err)
{
	struct planned_root *root = &plan->root;
	const char *name = template_of(plan)->image ?: plan->spec.image;
	int rc = check_origin(plan, name, err);
	if (rc < 0)
		return rc;
	if (has_root(&root->origin)) {
		rc = check_origin_for_template(jobs, plan, err);
		if (rc < 0)
			return plan_field_error(plan, "from", rc, err);
		root->image = image_ref(root->origin.image);
		name = root->origin.image_name;
	} else if (name) {
		rc = template_of(plan)->image
		             ? find_template_image(jobs, plan, &root->image, err)
		             : images_find(jobs->images, plan->tenant_id, name, &root->image, err);
		if (rc < 0)
			return plan_field_error(plan, "image", rc, err);
		name = image_info(root->image)->name ?: name;
	}
	return !name || (root->image_name = strdup(name)) ? 0 : error_oom(err);
}

bool plan_has_overlay(const struct job_plan *plan)
{
	return plan->root.image || plan->root.origin.volume || plan->root.is_writable;
}

struct layer_stack plan_stack(struct jobs *jobs, const struct job_plan *plan)
{
	return layer_stack_of(jobs, plan->root.image, plan->root.origin.volume);
}

struct quotas plan_root_quotas(const struct job_plan *plan)
{
	return quotas_of_root(plan->policy->limits.root_bytes ?: ROOT_BYTES_DEFAULT);
}

static int read_accounts_file(const struct layer_stack *stack, const char *path, struct buffer *out,
                              struct error *err)
{
	int rc = layers_read_file(stack, path, ACCOUNT_FILE_BYTES_MAX, out, err);
	if (rc == -ENOENT || rc == -ENOTDIR)
		return 0;
	return rc < 0 ? error_wrap(err, rc, "read the image's %s", path) : 0;
}

static int find_account(struct jobs *jobs, struct job_plan *plan, const char *user,
                        struct error *err)
{
	struct layer_stack stack = plan_stack(jobs, plan);
	AUTO_BUFFER struct buffer users = { 0 }, groups = { 0 };
	int rc = read_accounts_file(&stack, "/etc/passwd", &users, err)
	                 ?: read_accounts_file(&stack, "/etc/group", &groups, err);
	if (rc < 0)
		return rc;
	return account_resolve(buffer_text(&users), buffer_text(&groups), user, &plan->account,
	                       err);
}

static bool is_own_user(const struct job_plan *plan, const char *user)
{
	struct sandbox_account named;
	return strcmp(user, plan->account.name) == 0 ||
	       (account_resolve(NULL, NULL, user, &named, NULL) == 0 &&
	        named.uid == plan->account.uid &&
	        (!strchr(user, ':') || named.gid == plan->account.gid));
}

int plan_choose_user(const struct job_plan *plan, const char *user, const char **out_user,
                     struct error *err)
{
	const char *fixed = template_of(plan)->user;
	if (!user || strcmp(user, plan->account.name) == 0 || (fixed && !differ(fixed, user))) {
		*out_user = NULL;
		return 0;
	}
	if (fixed)
		return error_fixed(plan, "user", err);
	bool has_others = plan_has_overlay(plan) || plan->spec.has_fake_root;
	if (!has_others && !is_own_user(plan, user))
		return error_msg(
			err, EINVAL,
			"the job's only user is '%s': for '%.100s', start it with an image "
			"or a writable root",
			plan->account.name, user);
	*out_user = has_others ? user : NULL;
	return user_check(user, err);
}

/* The policy's user, under the name that the specification may have for it. */
static void use_policy_account(struct job_plan *plan)
{
	struct sandbox_account *account = &plan->account;
	*account = account_default(plan->policy->uid, plan->policy->gid);
	if (!plan->spec.login)
		return;
	(void)snprintf(account->name, sizeof(account->name), "%s", plan->spec.login);
	(void)snprintf(account->home, sizeof(account->home), "%s", plan->root.artifacts_dir);
	(void)snprintf(account->shell, sizeof(account->shell), "/bin/bash");
}

static int resolve_account(struct jobs *jobs, struct job_plan *plan, struct error *err)
{
	const char *user = template_of(plan)->user ?: plan->spec.user;
	use_policy_account(plan);
	if (!plan_has_overlay(plan)) {
		if (!user || is_own_user(plan, user))
			return 0;
		return error_msg(err, EINVAL,
		                 "running as '%.100s' needs an image or a writable root", user);
	}
	if (user)
		return find_account(jobs, plan, user, err);
	if (plan->spec.login || plan->policy->names_user || !plan->root.image)
		return 0;
	int rc = find_account(jobs, plan, image_info(plan->root.image)->config.user ?: "root", err);
	return rc < 0 ? error_wrap(err, rc, "the image's User") : 0;
}

/* The artifacts start with what the image has at their directory, so a request mustn't name one
 * that its policy hides. */
static int check_artifacts_dir(struct jobs *jobs, const struct job_plan *plan, struct error *err)
{
	const struct policy *policy = plan->policy;
	const char *path = plan->root.artifacts_dir;
	struct layer_stack stack = plan_stack(jobs, plan);
	if (!plan_requests_artifacts_dir(plan) || !policy->limits_paths ||
	    path_within_any(path, (const char *const *)policy->read_only) ||
	    path_within_any(path, (const char *const *)policy->read_write) ||
	    layers_stat(&stack, path, &(struct stat){ 0 }, NULL) == -ENOENT)
		return 0;
	return error_msg(
		err, EPERM,
		"the policy doesn't show the image's '%.200s', so the artifacts can't start "
		"with it: add it to the policy's read_write",
		path);
}

bool plan_requests_artifacts_dir(const struct job_plan *plan)
{
	const char *path = plan->root.artifacts_dir;
	/* A path that comes with another job's files is never seeded. */
	return path && (plan->spec.artifacts_dir || !plan->origin) && !plan->spec.login &&
	       strcmp(path, template_of(plan)->artifacts_dir ?: "") != 0;
}

static void choose_artifacts_dir(struct job_plan *plan)
{
	const char *path = plan->spec.artifacts_dir ?: template_of(plan)->artifacts_dir;
	if (!path && plan_has_overlay(plan))
		path = plan->root.origin.artifacts_dir;
	plan->root.artifacts_dir = differ(path, ARTIFACTS_PATH) ? path : NULL;
}

static int resolve_workdir(struct job_plan *plan, struct error *err)
{
	const char *base = plan->root.artifacts_dir ?: ARTIFACTS_PATH;
	bool is_chosen = plan->spec.workdir || plan->spec.artifacts_dir || plan->root.artifacts_dir;
	const struct image *image = plan->root.image;
	if (!is_chosen && image && image_info(image)->config.working_dir)
		plan->workdir = workdir_resolve("", image_info(image)->config.working_dir);
	else
		plan->workdir = workdir_resolve(base, plan->spec.workdir);
	return plan->workdir ? 0 : error_oom(err);
}

int plan_resolve_root(struct jobs *jobs, struct job_plan *plan, struct error *err)
{
	struct planned_root *root = &plan->root;
	int rc = check_template(plan, err) ?: resolve_image(jobs, plan, err);
	if (rc < 0)
		return rc;
	enum spec_choice writable = template_of(plan)->writable_root ?: plan->spec.writable_root;
	root->is_writable = writable ? writable == CHOICE_YES : plan_has_overlay(plan);
	choose_artifacts_dir(plan);
	rc = plan_field_error(plan, "artifacts_dir", check_artifacts_dir(jobs, plan, err), err);
	if (rc < 0)
		return rc;
	return plan_field_error(plan, "user", resolve_account(jobs, plan, err), err)
	               ?: resolve_workdir(plan, err);
}

int plan_image_command(const struct job_plan *plan, char ***out_argv, struct error *err)
{
	if (!plan->root.image)
		return error_msg(err, EINVAL,
		                 "the command is missing, and there is no image to supply one");
	const struct image_config *config = &image_info(plan->root.image)->config;
	const char *const *parts[] = { config->entrypoint, config->cmd };
	if (!*parts[0] && !*parts[1])
		return error_msg(err, EINVAL,
		                 "the image '%s' has no Entrypoint or Cmd: give a command",
		                 plan->root.image_name);
	*out_argv = vector_join(parts, ARRAY_SIZE(parts));
	return *out_argv ? 0 : error_oom(err);
}
