/* handlers.h - what routes.c names. */
#pragma once

#include "tools/jobfsd/http/route.h"

/* create.c */
route_handler e2b_create;

/* control.c */
route_handler e2b_connect, e2b_set_timeout, e2b_pause, e2b_kill;

/* info.c */
route_handler e2b_show, e2b_list;

/* process_start.c */
route_handler e2b_start_process;

/* process_calls.c */
route_handler e2b_connect_process, e2b_list_processes, e2b_send_input, e2b_stream_input,
	e2b_close_stdin, e2b_send_signal, e2b_update_process;
