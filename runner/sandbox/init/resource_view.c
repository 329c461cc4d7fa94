#include "runner/sandbox/init/resource_view.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "fs/base/io.h"
#include "runner/sandbox/common/cgroupfs.h"
#include "runner/sandbox/common/procfs.h"

/* Between refreshes, so that an idle job costs little. */
#define BUSY_INTERVAL (100 * MILLISECOND)
#define IDLE_INTERVAL SECOND

#define CLOCK_TICK (SECOND / 100) /* the unit of /proc/stat */
#define CPUINFO_BYTES_MAX (16 * MIB)

const char *const resource_file_paths[RESOURCE_FILE_COUNT] = {
	[RESOURCE_FILE_MEMINFO] = "/proc/meminfo",
	[RESOURCE_FILE_STAT] = "/proc/stat",
	[RESOURCE_FILE_LOADAVG] = "/proc/loadavg",
	[RESOURCE_FILE_CPUINFO] = "/proc/cpuinfo",
	[RESOURCE_FILE_ONLINE] = "/sys/devices/system/cpu/online",
	[RESOURCE_FILE_PRESENT] = "/sys/devices/system/cpu/present",
};

/* The job's memory, in bytes. */
struct memory_figures {
	uint64_t free, available, cached, shared, anonymous;
	uint64_t active_anon, inactive_anon, active_file, inactive_file;
};

static int64_t clock_since_boot(void)
{
	struct timespec now = { 0 };
	clock_gettime(CLOCK_BOOTTIME, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

void resource_view_init(struct resource_view *view, uint64_t memory, const cpu_set_t *cpus)
{
	*view = (struct resource_view){ .memory_usage = -1, .memory_stat = -1, .cpu_usage = -1 };
	for (size_t i = 0; i < RESOURCE_FILE_COUNT; i++)
		view->files[i] = -1;
	struct sysinfo machine;
	if (memory && sysinfo(&machine) == 0)
		view->memory = MIN(memory, (uint64_t)machine.totalram * machine.mem_unit);
	view->cpus = *cpus;
	view->cpu_count = CPU_COUNT(cpus);
	view->refreshed = clock_steady();
	view->idle_time = clock_since_boot() * view->cpu_count;
}

void resource_view_add_cgroup(struct resource_view *view, int dir, bool is_v2)
{
	int flags = O_RDONLY | O_CLOEXEC;
	if (view->memory && view->memory_usage < 0) {
		view->memory_usage =
			openat(dir, is_v2 ? "memory.current" : "memory.usage_in_bytes", flags);
		view->memory_stat = openat(dir, "memory.stat", flags);
		view->is_memory_v2 = is_v2;
	}
	if (view->cpu_count && view->cpu_usage < 0) {
		view->cpu_usage = openat(dir, is_v2 ? "cpu.stat" : "cpuacct.usage", flags);
		view->is_cpu_v2 = is_v2;
	}
}

/* A reader may come at any moment, so the file is never emptied. */
static int rewrite(int file, const struct buffer *text)
{
	if (text->failed)
		return -ENOMEM;
	ssize_t written = pwrite(file, text->data, text->size, 0);
	return written < 0 || ftruncate(file, written) < 0 ? -errno : 0;
}

static uint64_t counter(const struct cgroupfs_text *text, const char *key)
{
	uint64_t value;
	return cgroupfs_find(text, key, &value) == 0 ? value : 0;
}

static struct memory_figures measure_memory(const struct resource_view *view)
{
	struct cgroupfs_text usage = cgroupfs_load(view->memory_usage),
			     stat = cgroupfs_load(view->memory_stat);
	struct memory_figures memory = {
		.free = view->memory - MIN(counter(&usage, NULL), view->memory),
		.cached = counter(&stat, view->is_memory_v2 ? "file" : "cache"),
		.shared = counter(&stat, "shmem"),
		.anonymous = counter(&stat, view->is_memory_v2 ? "anon" : "rss"),
		.active_anon = counter(&stat, "active_anon"),
		.inactive_anon = counter(&stat, "inactive_anon"),
		.active_file = counter(&stat, "active_file"),
		.inactive_file = counter(&stat, "inactive_file"),
	};
	memory.cached = MIN(memory.cached, view->memory - memory.free);
	memory.available =
		MIN(memory.free + memory.active_file + memory.inactive_file, view->memory);
	return memory;
}

static void write_meminfo(const struct resource_view *view, const struct memory_figures *memory)
{
	const struct {
		const char *label;
		uint64_t bytes;
	} lines[] = {
		{ "MemTotal:", view->memory },
		{ "MemFree:", memory->free },
		{ "MemAvailable:", memory->available },
		{ "Buffers:" },
		{ "Cached:", memory->cached },
		{ "SwapCached:" },
		{ "Active:", memory->active_anon + memory->active_file },
		{ "Inactive:", memory->inactive_anon + memory->inactive_file },
		{ "Active(anon):", memory->active_anon },
		{ "Inactive(anon):", memory->inactive_anon },
		{ "Active(file):", memory->active_file },
		{ "Inactive(file):", memory->inactive_file },
		{ "SwapTotal:" },
		{ "SwapFree:" },
		{ "Dirty:" },
		{ "AnonPages:", memory->anonymous },
		{ "Shmem:", memory->shared },
		{ "Slab:" },
		{ "SReclaimable:" },
		{ "CommitLimit:", view->memory },
		{ "Committed_AS:", memory->anonymous + memory->shared },
		{ "Hugepagesize:", view->huge_page_kib * KIB },
	};
	AUTO_BUFFER struct buffer text = { 0 };
	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		buffer_printf(&text, "%-15s %8" PRIu64 " kB\n", lines[i].label,
		              lines[i].bytes / KIB);
	rewrite(view->files[RESOURCE_FILE_MEMINFO], &text);
}

/* Returns whether the job's use has changed. */
static bool refresh_memory(struct resource_view *view)
{
	struct memory_figures memory = measure_memory(view);
	write_meminfo(view, &memory);
	uint64_t before = view->memory_used;
	view->memory_used = view->memory - memory.free;
	return view->memory_used != before;
}

static void print_times(struct buffer *text, const struct resource_view *view, int cpus)
{
	int64_t unit = CLOCK_TICK * view->cpu_count;
	buffer_printf(text, " %" PRId64 " 0 0 %" PRId64 " 0 0 0 0 0 0\n",
	              view->cpu_time / unit * cpus, view->idle_time / unit * cpus);
}

/* All the job's time counts as user time, spread evenly over its CPUs. */
static void write_stat(const struct resource_view *view)
{
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(&text, "cpu ");
	print_times(&text, view, view->cpu_count);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &view->cpus) && buffer_printf(&text, "cpu%d", cpu))
			print_times(&text, view, 1);
	buffer_printf(&text,
	              "intr 0\nctxt 0\nbtime %" PRId64 "\nprocesses 0\nprocs_running 1\n"
	              "procs_blocked 0\nsoftirq 0\n",
	              (clock_wall() - clock_since_boot()) / SECOND);
	rewrite(view->files[RESOURCE_FILE_STAT], &text);
}

/* The load is the number of CPUs that the job keeps busy. Returns whether it is busy at all. */
static bool refresh_cpus(struct resource_view *view, int64_t elapsed)
{
	static const int64_t periods[] = { 60 * SECOND, 300 * SECOND, 900 * SECOND };
	struct cgroupfs_text usage = cgroupfs_load(view->cpu_usage);
	uint64_t total =
		view->is_cpu_v2 ? counter(&usage, "usage_usec") * 1000 : counter(&usage, NULL);
	int64_t spent = MAX((int64_t)total - view->cpu_time, 0);
	view->cpu_time += spent;
	view->idle_time += MAX(elapsed * view->cpu_count - spent, 0);
	write_stat(view);

	double *loads = view->loads;
	for (size_t i = 0; i < ARRAY_SIZE(periods); i++)
		loads[i] = (loads[i] * (double)periods[i] + (double)spent) /
		           (double)(periods[i] + elapsed);
	AUTO_BUFFER struct buffer text = { 0 };
	buffer_printf(&text, "%.2f %.2f %.2f 1/1 1\n", loads[0], loads[1], loads[2]);
	rewrite(view->files[RESOURCE_FILE_LOADAVG], &text);
	return spent > elapsed / 20;
}

void resource_view_refresh(struct resource_view *view)
{
	int64_t now = clock_steady();
	bool is_busy = view->memory && refresh_memory(view);
	is_busy |= view->cpu_count && refresh_cpus(view, now - view->refreshed);
	view->refreshed = now;
	view->next_refresh = now + (is_busy ? BUSY_INTERVAL : IDLE_INTERVAL);
}

/* Leaves out the paragraphs of other CPUs, each of which starts with "processor : N". */
static int write_cpuinfo(const struct resource_view *view)
{
	static const char label[] = "processor\t:";
	AUTO_BUFFER struct buffer all = { 0 }, own = { 0 };
	int rc = io_read_file(AT_FDCWD, "/proc/cpuinfo", CPUINFO_BYTES_MAX, &all, NULL);
	for (const char *rest = buffer_text(&all); *rest;) {
		const char *end = strstr(rest, "\n\n");
		size_t size = end ? (size_t)(end + 2 - rest) : strlen(rest);
		if (strncmp(rest, label, strlen(label)) != 0 ||
		    CPU_ISSET(strtoul(rest + strlen(label), NULL, 10), &view->cpus))
			buffer_append(&own, rest, size);
		rest += size;
	}
	return rc ?: rewrite(view->files[RESOURCE_FILE_CPUINFO], &own);
}

/* In the kernel's form, such as "0-2,7". */
static int write_cpu_lists(const struct resource_view *view)
{
	AUTO_BUFFER struct buffer list = { 0 };
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &view->cpus))
			continue;
		if (cpu == 0 || !CPU_ISSET(cpu - 1, &view->cpus))
			buffer_printf(&list, "%s%d", list.size ? "," : "", cpu);
		else if (!CPU_ISSET(cpu + 1, &view->cpus))
			buffer_printf(&list, "-%d", cpu);
	}
	buffer_printf(&list, "\n");
	return rewrite(view->files[RESOURCE_FILE_ONLINE], &list)
	               ?: rewrite(view->files[RESOURCE_FILE_PRESENT], &list);
}

static uint64_t read_huge_page_kib(void)
{
	static const char label[] = "\nHugepagesize:";
	char text[4096];
	const char *line =
		strstr(procfs_read(AT_FDCWD, "/proc/meminfo", text, sizeof(text)), label);
	return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

int resource_view_create_files(struct resource_view *view, struct error *err)
{
	for (size_t i = 0; i < RESOURCE_FILE_COUNT; i++) {
		if (i == RESOURCE_FILE_MEMINFO ? !view->memory : !view->cpu_count)
			continue;
		const char *path = resource_file_paths[i];
		view->files[i] =
			open(basename(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
		if (view->files[i] < 0)
			return error_set(err, errno, "make the job's %s", path);
	}
	if (view->memory)
		view->huge_page_kib = read_huge_page_kib();
	resource_view_refresh(view);
	int rc = view->cpu_count ? write_cpuinfo(view) ?: write_cpu_lists(view) : 0;
	return rc < 0 ? error_set(err, -rc, "list the job's CPUs") : 0;
}

int64_t resource_view_answer(const struct resource_view *view, const struct notified_call *call)
{
	struct sysinfo info = { 0 };
	if (seccomp_notify_bypass(SYS_sysinfo, (uintptr_t)&info, 0, 0) < 0)
		return SECCOMP_NOTIFY_CONTINUE;
	struct memory_figures memory = measure_memory(view);
	info.totalram = view->memory / info.mem_unit;
	info.freeram = memory.free / info.mem_unit;
	info.sharedram = memory.shared / info.mem_unit;
	info.bufferram = info.totalswap = info.freeswap = 0;
	for (size_t i = 0; view->cpu_count && i < ARRAY_SIZE(info.loads); i++)
		info.loads[i] = (unsigned long)(view->loads[i] * (1 << SI_LOAD_SHIFT));
	return seccomp_notify_write(call, 0, &info, sizeof(info)) ? 0 : SECCOMP_NOTIFY_CONTINUE;
}
