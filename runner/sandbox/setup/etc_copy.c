#include "runner/sandbox/setup/etc_copy.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "runner/sandbox/common/identity.h"
#include "runner/sandbox/common/namespaces.h"
#include "runner/sandbox/setup/bind_mount.h"
#include "runner/sandbox/setup/etc_paths.h"
#include "runner/sandbox/setup/rootfs.h"

#define COPY_LIMITS "size=256m,nr_inodes=200000"

enum {
	MOUNT_NAMESPACE, /* the order of those descriptors */
	USER_NAMESPACE,
	NAMESPACE_COUNT,
};

/* The text is a NUL if the descriptors come with it. */
struct copy_message {
	struct msghdr header;
	struct iovec part;
	char text[512];
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(NAMESPACE_COUNT * sizeof(int))];
};

static void prepare_message(struct copy_message *message, size_t text_size)
{
	*message = (struct copy_message){
		.header = { .msg_iov = &message->part,
		            .msg_iovlen = 1,
		            .msg_control = message->control,
		            .msg_controllen = sizeof(message->control) },
		.part = { message->text, text_size },
	};
}

static int mount_tmpfs(struct job_user owner, struct error *err)
{
	bool is_root = identity_is_root();
	if (unshare(is_root ? CLONE_NEWNS : CLONE_NEWNS | CLONE_NEWUSER) < 0)
		return diagnose_clone(errno, err);
	int rc = is_root ? 0 : namespaces_map_ids("self", owner.uid, &owner.gid, 1, owner);
	if (rc < 0)
		return diagnose_setup(-rc, "map the daemon's user", err);
	char options[96];
	(void)snprintf(options, sizeof(options), "mode=0755,uid=%u,gid=%u," COPY_LIMITS, owner.uid,
	               owner.gid);
	if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
	    mount("etc", STAGE_PATH, "tmpfs", MS_NOSUID | MS_NODEV, options) < 0 ||
	    chdir(STAGE_PATH) < 0)
		return diagnose_setup(errno, "mount a tmpfs", err);
	return 0;
}

/* The program prints the reason for a failure, and the first message is the one that counts. */
static int run_program(int program, struct error *err)
{
	(void)signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork();
	if (pid == 0) {
		fexecve(program, (char *[]){ ETC_PROGRAM, NULL }, (char *[]){ NULL });
		dprintf(STDOUT_FILENO, "run " ETC_PROGRAM ": %s", strerror(errno));
		_exit(1);
	}
	int status = 0;
	if (pid < 0 || waitpid(pid, &status, 0) < 0)
		return error_set(err, errno, "run " ETC_PROGRAM);
	return status == 0 ? 0 : error_msg(err, EIO, ETC_PROGRAM " was killed");
}

/* The namespace drops the host's mounts, which it would otherwise keep busy. */
static int send_namespaces(struct error *err)
{
	const int namespaces[NAMESPACE_COUNT] = {
		[MOUNT_NAMESPACE] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC),
		[USER_NAMESPACE] = open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC),
	};
	if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
		return diagnose_setup(errno, "move into the copy", err);
	struct copy_message message;
	prepare_message(&message, 1);
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message.header);
	*rights = (struct cmsghdr){ CMSG_LEN(sizeof(namespaces)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), namespaces, sizeof(namespaces));
	if (sendmsg(STDOUT_FILENO, &message.header, MSG_NOSIGNAL) < 0)
		return error_set(err, errno, "send the copy");
	return 0;
}

/* The program is opened first, since the tmpfs may cover it. */
static int make_copy(struct job_user owner, struct error *err)
{
	AUTO_FREE char *path = NULL;
	int rc = path_of_program(ETC_PROGRAM, &path, err);
	if (rc < 0)
		return rc;
	AUTO_CLOSE int program = open(path, O_PATH | O_CLOEXEC);
	if (program < 0)
		return error_set(err, errno, "open '%s'", path);
	rc = mount_tmpfs(owner, err) ?: run_program(program, err);
	return rc ?: send_namespaces(err);
}

static _Noreturn void run_copier(int socket, struct job_user owner)
{
	struct error err;
	if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || dup2(socket, STDOUT_FILENO) < 0 ||
	    close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
		_exit(1);
	if (make_copy(owner, &err) < 0)
		dprintf(STDOUT_FILENO, "%s", err.text);
	_exit(0);
}

/* Changes when dpkg runs, or a tool such as ldconfig or update-ca-certificates. 0 without dpkg. */
static uint64_t read_stamp(void)
{
	static const char *const paths[] = { (DPKG_PATH "/status"), ETC_LISTED_PATHS,
		                             ETC_LISTED_IN_COPY };
	uint64_t stamp = 0;
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct stat status;
		if (lstat(paths[i], &status) == 0)
			stamp = stamp * 31 + status.st_ino +
			        (uint64_t)status.st_ctim.tv_sec * SECOND + status.st_ctim.tv_nsec;
		else if (i == 0)
			return 0;
	}
	return stamp;
}

static bool has_failed(const struct etc_copy *copy)
{
	char first;
	ssize_t size = recv(copy->socket, &first, 1, MSG_PEEK | MSG_DONTWAIT);
	return size < 0 ? errno != EAGAIN : size == 0 || first != '\0';
}

void etc_copy_refresh(struct etc_copy *copy, struct job_user owner)
{
	uint64_t stamp = read_stamp();
	if (stamp == copy->stamp && !has_failed(copy))
		return;
	close_fd(&copy->socket);
	int ends[2];
	if (stamp == 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return;
	if (fork() == 0)
		run_copier(ends[1], owner);
	close(ends[1]);
	*copy = (struct etc_copy){ ends[0], stamp };
}

struct bind_request {
	int namespaces[NAMESPACE_COUNT];
	int result; /* the bind, or a negative errno */
};

static int bind_in_namespaces(void *argument)
{
	struct bind_request *request = argument;
	bool has_entered = (identity_is_root() ||
	                    setns(request->namespaces[USER_NAMESPACE], CLONE_NEWUSER) == 0) &&
	                   setns(request->namespaces[MOUNT_NAMESPACE], CLONE_NEWNS) == 0;
	int tree = has_entered ? bind_open(AT_FDCWD, "/", BIND_READ_ONLY) : -1;
	request->result = tree < 0 ? -errno : tree;
	return 0;
}

/* Only a process in a mount's namespace can bind it, and none can return from a user namespace. So
 * a child does it, which shares this process's memory and descriptors. */
static int bind_in_child(struct bind_request *request)
{
	static _Alignas(16) char stack[64 * KIB];
	pid_t pid = clone(bind_in_namespaces, stack + sizeof(stack),
	                  CLONE_VM | CLONE_VFORK | CLONE_FILES, request);
	return pid < 0 || waitpid(pid, NULL, __WALL) < 0 ? -errno : request->result;
}

int etc_copy_open(const struct etc_copy *copy, struct error *err)
{
	struct bind_request request = { .result = -ESRCH };
	struct copy_message message;
	prepare_message(&message, sizeof(message.text) - 1);
	if (recvmsg(copy->socket, &message.header, MSG_PEEK | MSG_CMSG_CLOEXEC) < 0)
		return error_set(err, errno, "wait for the copy");
	const struct cmsghdr *header = CMSG_FIRSTHDR(&message.header);
	if (!header || header->cmsg_len != CMSG_LEN(sizeof(request.namespaces)))
		return error_msg(err, EIO, "%s",
		                 *message.text ? message.text : "its process has ended");

	memcpy(request.namespaces, CMSG_DATA(header), sizeof(request.namespaces));
	int tree = bind_in_child(&request);
	for (size_t i = 0; i < NAMESPACE_COUNT; i++)
		close(request.namespaces[i]);
	return tree < 0 ? error_set(err, -tree, "bind the copy") : tree;
}
