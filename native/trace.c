// Runs a step on this machine, and writes the report of tracer.h to descriptor 3.
//
//   trace FOLDER UMASK COLUMNS PROGRAM ARGS...
#include "tracer.h"

int main(int argc, char **argv) {
  struct rusage usage;
  if (argc < 5) return 125;
  folder = argv[1];
  umask(atoi(argv[2]));
  open_report(3);
  int status = follow(argv + 4, atoi(argv[3]), &usage);
  return finish(status, &usage);
}
