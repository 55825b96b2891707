/* The program behind `pio test`. Its reply to RUN_TEST is a line number, then the test's name, its file
 * and the condition that failed, each ending in a zero. */
#include <stddef.h>

#include "check.h"
#include "earmark_model.h"
#include "link.h"
#include "listen.h"

enum { LONGEST_TEXT = 76 }; /* three of these and the line number fit in a reply */

static const test_case *const suites[] = {framing_tests, tensor_tests, command_tests};
static const char *failed_condition;
static uint32_t reported_line;

void check_failed(uint32_t line, const char *condition) {
    reported_line = line;
    failed_condition = condition;
}

static const test_case *find_test(uint32_t index) {
    for (size_t suite = 0; suite < sizeof suites / sizeof suites[0]; suite++)
        for (const test_case *test = suites[suite]; test->run; test++)
            if (index-- == 0) return test;
    return NULL;
}

static void write_text(program_reply *reply, const char *text) {
    for (int i = 0; text[i] && i < LONGEST_TEXT; i++)
        program_write(reply, PROTOCOL_MESSAGE_DATA, &text[i], 1);
    program_write(reply, PROTOCOL_MESSAGE_DATA, "", 1);
}

static protocol_status handle(const program_request *request, program_reply *reply) {
    uint32_t index;
    if (request->message != PROTOCOL_MESSAGE_RUN_TEST) return PROTOCOL_STATUS_UNKNOWN_MESSAGE;
    if (!program_read(request, &index, sizeof index)) return PROTOCOL_STATUS_WRONG_LENGTH;
    const test_case *test = find_test(index);
    if (!test) return PROTOCOL_STATUS_OK;

    reported_line = test->line;
    failed_condition = "";
    listen_program.init();
    test->run();
    program_write(reply, PROTOCOL_MESSAGE_DATA, &reported_line, sizeof reported_line);
    write_text(reply, test->name);
    write_text(reply, test->file);
    write_text(reply, failed_condition);
    return PROTOCOL_STATUS_OK;
}

int main(void) {
    static const program tests = {
        .kind = PROTOCOL_PROGRAM_TEST, .model_id = earmark_model_id, .handle = handle};
    link_init(&tests);
    for (;;) link_poll();
}
