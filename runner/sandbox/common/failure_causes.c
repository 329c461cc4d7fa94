#include "runner/sandbox/common/failure_causes.h"

#include <arpa/nameser.h>
#include <netinet/ip_icmp.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/statvfs.h>

#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/common/procfs.h"
#include "runner/sandbox/common/spec.h"

enum {
	ICMP_BATCH = 1024,        /* more than the socket holds, so only a flood reaches it */
	NO_ROUTES_COLUMN = 12,    /* of OutNoRoutes, in the line "Ip:" of /proc/net/snmp */
	COUNTERS_BYTES_MAX = 2048 /* the counters of IP come first in both files */
};

static const char *const local_domains[] = { ".localhost", ".localdomain", ".127.in-addr.arpa" };

/* The start of the kernel's answer to a datagram for a closed port, which quotes that datagram. */
struct port_unreachable {
	struct iphdr ip;
	struct icmphdr icmp;
	struct iphdr quoted_ip;
	struct udphdr quoted_udp;
	char dns_header[NS_HFIXEDSZ];
	char dns_name[NS_MAXCDNAME]; /* labels, each after its length, and then a NUL */
};

struct network_attempts network_attempts_watch(void)
{
	return (struct network_attempts){
		.icmp = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, IPPROTO_ICMP),
	};
}

/* A resolver asks DNS for what /etc/hosts lacks, such as the IPv6 address of the sandbox's name. */
static bool is_local_name(const char *labels)
{
	char name[NS_MAXCDNAME + 1] = "";
	memcpy(name, labels, NS_MAXCDNAME);
	for (size_t at = 0, size; at < NS_MAXCDNAME && name[at]; at += size + 1) {
		size = (unsigned char)name[at];
		name[at] = '.';
	}
	for (size_t i = 0; i < ARRAY_SIZE(local_domains); i++) {
		const char *found = strstr(name, local_domains[i]);
		if (found && strcmp(found, local_domains[i]) == 0)
			return true;
	}
	return strcmp(name, "." SANDBOX_HOSTNAME) == 0;
}

static void count_dns_queries(struct network_attempts *attempts)
{
	for (int i = 0; i < ICMP_BATCH; i++) {
		struct port_unreachable packet = { 0 };
		if (recv(attempts->icmp, &packet, sizeof(packet), 0) < 0)
			return;
		attempts->dns_queries += packet.icmp.type == ICMP_DEST_UNREACH &&
		                         packet.quoted_udp.dest == htons(NS_DEFAULTPORT) &&
		                         !is_local_name(packet.dns_name);
	}
}

/* Reads the number in that column, from 1, after the first `label` in a file of /proc. */
static uint64_t read_counter(int proc, const char *path, const char *label, int column)
{
	char text[COUNTERS_BYTES_MAX];
	char *next = strstr(procfs_read(proc, path, text, sizeof(text)), label);
	if (!next)
		return 0;
	next += strlen(label);
	uint64_t value = 0;
	for (int i = 0; i < column; i++)
		value = strtoull(next, &next, 10);
	return value;
}

uint64_t network_attempts_count(struct network_attempts *attempts, int proc)
{
	count_dns_queries(attempts);
	return attempts->dns_queries +
	       read_counter(proc, "self/net/snmp", "\nIp:", NO_ROUTES_COLUMN) +
	       read_counter(proc, "self/net/snmp6", "\nIp6OutNoRoutes", 1);
}

static unsigned check_scratch(void)
{
	struct statvfs scratch;
	if (statvfs(HOME_PATH, &scratch) < 0)
		return 0;
	if (scratch.f_bavail == 0)
		return FAILURE_SCRATCH_BYTES;
	return scratch.f_favail == 0 ? FAILURE_SCRATCH_FILES : 0;
}

unsigned failure_causes_find(struct network_attempts *attempts, int proc, uint64_t count_at_start)
{
	bool tried_network = network_attempts_count(attempts, proc) > count_at_start;
	return check_scratch() | (tried_network ? FAILURE_NO_NETWORK : 0);
}
