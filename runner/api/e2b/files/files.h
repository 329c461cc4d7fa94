/* handlers.h - the calls about a sandbox's files. */
#pragma once

#include "tools/jobfsd/http/route.h"

extern const struct route e2b_file_routes[];

/* browse.c */
route_handler e2b_stat, e2b_list_directory, e2b_make_directory, e2b_move, e2b_remove;

/* download.c */
route_handler e2b_download;

/* upload.c */
route_handler e2b_upload;

/* watch.c */
route_handler e2b_watch, e2b_create_watcher, e2b_take_watcher_events, e2b_remove_watcher;
