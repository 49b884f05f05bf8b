// A tracer's report, which is a stream of NUL-terminated fields. tracer.h lists its records.
#pragma once
#include <stdio.h>
#include <sys/resource.h>

extern FILE *report;

void open_report(int descriptor);
void field(const char *text);
void number(long value);
void unknown(const char *reason);
// The tracer's own time is that since the last such records.
void report_end(int status, long program_ms, long peak_kb);
// Returns the tracer's own exit status.
int finish(int status, const struct rusage *usage);
// Prints errno's message, and exits with 125.
_Noreturn void give_up(const char *what);
