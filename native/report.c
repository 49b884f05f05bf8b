#include "report.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

FILE *report;

void field(const char *text) { fwrite(text, 1, strlen(text) + 1, report); }
void number(long value) { fprintf(report, "%ld%c", value, 0); }
void unknown(const char *reason) { field("U"); field(reason); }

_Noreturn void give_up(const char *what) {
  fprintf(stderr, "%s: %s\n", what, strerror(errno));
  _exit(125);
}

void open_report(int descriptor) {
  if (fcntl(descriptor, F_SETFD, FD_CLOEXEC) || !(report = fdopen(descriptor, "w"))) give_up("report");
  setvbuf(report, malloc(1 << 20), _IOFBF, 1 << 20);
}

static long cpu_ms(const struct rusage *usage) {
  return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000 +
         (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec + 500) / 1000;
}

void report_end(int status, long program_ms, long peak_kb) {
  static long reported_ms;
  struct rusage own;
  if (!getrusage(RUSAGE_SELF, &own)) { field("T"); number(cpu_ms(&own) - reported_ms); reported_ms = cpu_ms(&own); }
  field("Z"); number(status); number(program_ms); number(peak_kb);
}

int finish(int status, const struct rusage *usage) {
  report_end(status, cpu_ms(usage), usage->ru_maxrss);
  return fflush(report) ? 125 : 0;
}
