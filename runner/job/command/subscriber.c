#include "runner/job/command/subscriber.h"

#include <sys/eventfd.h>

#include "fs/base/cleanup.h"
#include "fs/base/clock.h"
#include "runner/job/internal.h"

/* The command's thread stops reading a stream while any subscriber has this much of it queued. */
#define QUEUE_BYTES_MAX (128 * KIB)

struct command_subscriber {
	struct job_command *command; /* A reference; NULL until it is subscribed. */
	bool wants_output;
	int fd; /* An eventfd. */

	/* The job's lock guards these. */
	struct list link;
	struct buffer queues[2];
};

#define SUBSCRIBER_OF(each) CONTAINER_OF(each, struct command_subscriber, link)

int subscriber_new(enum subscription subscription, struct command_subscriber **out_subscriber,
                   struct error *err)
{
	AUTO_FREE struct command_subscriber *subscriber = calloc(1, sizeof(*subscriber));
	if (!subscriber)
		return error_oom(err);
	subscriber->wants_output = subscription == SUBSCRIBE_OUTPUT;
	subscriber->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (subscriber->fd < 0)
		return error_set(err, errno, "follow the command");
	list_init(&subscriber->link);
	*out_subscriber = TAKE(subscriber);
	return 0;
}

static bool is_full(const struct buffer *queue)
{
	return queue->size >= QUEUE_BYTES_MAX;
}

/* Call this before emptying the queues, for which the command's thread may be waiting. */
static void wake_command_if_blocked(const struct command_subscriber *subscriber)
{
	ASSERT_HELD(&subscriber->command->job->lock);
	if (is_full(&subscriber->queues[0]) || is_full(&subscriber->queues[1]))
		eventfd_write(subscriber->command->wake_fd, 1);
}

static void unsubscribe(struct command_subscriber *subscriber)
{
	HOLD(&subscriber->command->job->lock);
	wake_command_if_blocked(subscriber);
	list_remove(&subscriber->link);
}

void subscriber_free(struct command_subscriber *subscriber)
{
	if (!subscriber)
		return;
	if (subscriber->command) {
		unsubscribe(subscriber);
		command_unref(subscriber->command);
	}
	buffer_free(&subscriber->queues[0]);
	buffer_free(&subscriber->queues[1]);
	close_fd(&subscriber->fd);
	free(subscriber);
}

void subscribers_add(struct job_command *command, struct command_subscriber *subscriber)
{
	ASSERT_HELD(&command->job->lock);
	assert(!subscriber->command);
	command->refs++;
	subscriber->command = command;
	list_push(&command->subscribers, &subscriber->link);
}

static size_t count_output_subscribers(struct job_command *command)
{
	size_t count = 0;
	LIST_EACH (each, &command->subscribers)
		count += SUBSCRIBER_OF(each)->wants_output;
	return count;
}

int command_subscribe(struct job_command *command, struct command_subscriber *subscriber,
                      struct error *err)
{
	HOLD(&command->job->lock);
	if (subscriber->wants_output && command->status.done)
		return error_msg(err, ENOENT, "the process has ended");
	if (subscriber->wants_output && count_output_subscribers(command) == OUTPUT_SUBSCRIBERS_MAX)
		return error_msg(err, EAGAIN,
		                 "%d clients listen to the process, which is the limit",
		                 OUTPUT_SUBSCRIBERS_MAX);
	subscribers_add(command, subscriber);
	return 0;
}

void subscribers_notify(struct job_command *command)
{
	ASSERT_HELD(&command->job->lock);
	LIST_EACH (each, &command->subscribers)
		eventfd_write(SUBSCRIBER_OF(each)->fd, 1);
}

void subscribers_write(struct job_command *command, size_t stream, const char *bytes, size_t size)
{
	HOLD(&command->job->lock);
	assert(!command->status.done);
	LIST_EACH (each, &command->subscribers) {
		struct command_subscriber *subscriber = SUBSCRIBER_OF(each);
		if (!subscriber->wants_output)
			continue;
		if (subscriber->queues[stream].size == 0)
			eventfd_write(subscriber->fd, 1);
		buffer_append(&subscriber->queues[stream], bytes, size);
	}
}

bool subscribers_are_behind(struct job_command *command, size_t stream)
{
	HOLD(&command->job->lock);
	LIST_EACH (each, &command->subscribers)
		if (is_full(&SUBSCRIBER_OF(each)->queues[stream]))
			return true;
	return false;
}

struct job_command *subscriber_command(const struct command_subscriber *subscriber)
{
	return subscriber->command;
}

int subscriber_fd(const struct command_subscriber *subscriber)
{
	return subscriber->fd;
}

void subscriber_read(struct command_subscriber *subscriber, struct command_status *out_status,
                     struct buffer out_output[2])
{
	eventfd_read(subscriber->fd, &(eventfd_t){ 0 });
	HOLD(&subscriber->command->job->lock);
	*out_status = subscriber->command->status;
	if (!subscriber->wants_output || (!out_status->pid && !out_status->done))
		return;
	wake_command_if_blocked(subscriber);
	for (size_t i = 0; i < ARRAY_SIZE(subscriber->queues); i++) {
		out_output[i] = subscriber->queues[i];
		subscriber->queues[i] = (struct buffer){ 0 };
	}
}

/* Consumes the output. */
static void capture_append(struct output_capture *capture, struct buffer *output)
{
	struct buffer *bytes = &capture->bytes;
	size_t kept_max = capture->head_max + capture->tail_max;
	capture->size += output->size;
	bytes->failed |= output->failed;
	if (output->size > 0 && buffer_append(bytes, output->data, output->size) &&
	    bytes->size > kept_max)
		buffer_splice(bytes, capture->head_max, bytes->size - kept_max, NULL, 0);
	buffer_free(output);
}

static bool has_reached(const struct command_status *status, enum command_milestone milestone)
{
	if (status->done)
		return true;
	if (milestone == COMMAND_DONE || !status->started)
		return false;
	return milestone == COMMAND_STARTED || status->pid;
}

int subscriber_wait(struct command_subscriber *subscriber, const struct command_wait *wait,
                    struct command_status *out_status, struct error *err)
{
	assert(wait->captures || !subscriber->wants_output);
	for (;;) {
		struct buffer output[2] = { 0 };
		subscriber_read(subscriber, out_status, output);
		for (size_t i = 0; wait->captures && i < ARRAY_SIZE(output); i++)
			capture_append(&wait->captures[i], &output[i]);
		if (has_reached(out_status, wait->until) || clock_steady() >= wait->deadline)
			return 0;
		struct pollfd wake = { subscriber->fd, POLLIN };
		int rc = wait->waiter.await(wait->waiter.context, &wake, 1, wait->deadline, err);
		if (rc < 0)
			return rc;
	}
}
