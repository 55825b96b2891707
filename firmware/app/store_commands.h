/* The store over the link. Every program serves it, so that flashing any of them can keep it. */
#ifndef STORE_COMMANDS_H
#define STORE_COMMANDS_H

#include "program.h"

protocol_status store_command_read(const program_request *request, program_reply *reply);
protocol_status store_command_write(const program_request *request);
protocol_status store_command_join(const program_request *request);

#endif
