/* resource_view.h - what a job with a limit on memory or CPUs is told of those, in place of the
 * machine's figures.
 *
 * Programs size their heaps, buffers and thread pools by what they find in a few files of /proc and
 * /sys, and by sysinfo() and sched_getaffinity(). Init writes files that cover those, keeps them up
 * to date from the job's cgroup, and answers sysinfo().
 *
 * The job's affinity really is the CPUs that it is shown, until a program sets another. The list of
 * possible CPUs stays the machine's, since programs size by it what they index by getcpu().
 *
 * Ownership: the view and its descriptors last as long as init.
 */
#pragma once

#include <sched.h>

#include "runner/sandbox/init/seccomp_notify.h"

enum resource_file {
	RESOURCE_FILE_MEMINFO,
	RESOURCE_FILE_STAT,
	RESOURCE_FILE_LOADAVG,
	RESOURCE_FILE_CPUINFO,
	RESOURCE_FILE_ONLINE,
	RESOURCE_FILE_PRESENT,
	RESOURCE_FILE_COUNT,
};

/* Where the job sees each file. */
extern const char *const resource_file_paths[RESOURCE_FILE_COUNT];

struct resource_view {
	uint64_t memory; /* bytes; 0 if the job sees the machine's */
	int cpu_count;   /* 0 if the job sees the machine's */
	cpu_set_t cpus;
	uint64_t huge_page_kib;
	int files[RESOURCE_FILE_COUNT]; /* for writing; -1 where the job sees the kernel's */

	/* Files of the job's cgroup, or -1 */
	int memory_usage, memory_stat, cpu_usage;
	bool is_memory_v2, is_cpu_v2;

	/* As of the last refresh. Times are in nanoseconds. */
	int64_t refreshed, next_refresh;
	uint64_t memory_used;
	int64_t cpu_time, idle_time; /* of all its CPUs together */
	double loads[3];
};

/* `memory` is 0, and `cpus` empty, where the job has no limit. */
void resource_view_init(struct resource_view *view, uint64_t memory, const cpu_set_t *cpus);

static inline bool resource_view_is_used(const struct resource_view *view)
{
	return view->memory || view->cpu_count;
}

/* Opens the counters that this directory of the job's cgroup has. Without any, usage shows as 0. */
void resource_view_add_cgroup(struct resource_view *view, int dir, bool is_v2);

/* While the host's /proc is in view: makes each file that the job's limits call for in the working
 * directory, under the last name of its path. */
MUST_CHECK int resource_view_create_files(struct resource_view *view, struct error *err);

/* Rewrites the files whose figures change, and sets `next_refresh`, a steady time. */
void resource_view_refresh(struct resource_view *view);

/* The result for a job's sysinfo(), to pass to seccomp_notify_answer(). */
int64_t resource_view_answer(const struct resource_view *view, const struct notified_call *call);
