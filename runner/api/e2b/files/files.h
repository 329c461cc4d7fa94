/* files.h - the calls about a sandbox's files. */
#pragma once

#include "runner/api/e2b/user.h"
#include "runner/api/http/route.h"
#include "runner/job/files/sandbox_path.h"

/* operations.c */
http_handler e2b_stat, e2b_list_directory, e2b_make_directory, e2b_move, e2b_remove;

/* download.c */
http_handler e2b_download;

/* upload.c */
http_handler e2b_upload;

/* watch.c */
http_handler e2b_watch, e2b_create_watcher, e2b_get_watcher_events, e2b_remove_watcher;

/* Returns a file as the protocol describes it, or NULL for no memory. Bytes that aren't UTF-8
 * become U+FFFD. */
json_t *e2b_describe_file(const struct e2b_user *user, const struct file_stat *file);
