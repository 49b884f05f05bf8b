// Runs steps on this machine. `trace serve` takes the requests of spawn.h, whose arguments are
//
//   FOLDER UMASK COLUMNS CALLER PROGRAM ARGS...
//
// and each one's tracer writes the report of tracer.h to descriptor 3.
// The step gets the priorities, affinity and resource limits of process CALLER, unless that is 0.
// The server was chosen so that this takes no privilege (client/address.h).
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "adopt.h"
#include "parking.h"
#include "rights.h"
#include "spawn.h"
#include "tracer.h"

static pid_t caller;
static struct rights wanted;

// The tracer keeps the server's limits, since it needs descriptor 200.
static void set_limits(void) {
  for (int resource = 0; resource < RESOURCES; resource++) {
    if (setrlimit(resource, &wanted.limits[resource])) give_up("setting the caller's limits");
  }
}

static void run_as_caller(void) {
  struct rights own;
  if (!read_rights(caller, &wanted) || !read_rights(0, &own)) give_up("reading the caller's limits");
  if (memcmp(wanted.cores, own.cores, sizeof own.cores) && sched_setaffinity(0, sizeof own.cores, (cpu_set_t *)wanted.cores))
    give_up("setting the caller's affinity");
  if (wanted.policy != own.policy && syscall(SYS_sched_setscheduler, 0, wanted.policy, &wanted.realtime))
    give_up("setting the caller's scheduling policy");
  if (wanted.nice != own.nice && setpriority(PRIO_PROCESS, 0, wanted.nice)) give_up("setting the caller's nice value");
  if (wanted.io != own.io && syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, wanted.io))
    give_up("setting the caller's I/O priority");
  pthread_atfork(NULL, NULL, set_limits);
}

static pid_t adopt_for_caller(int terminal) { return adopt_child(getenv(PARENT_VARIABLE), caller, terminal); }

static int trace(int argc, char **argv) {
  struct rusage usage;
  if (argc < 5) return 125;
  folder = argv[0];
  umask(atoi(argv[1]));
  if ((caller = atoi(argv[3]))) run_as_caller();
  if (getenv(PARENT_VARIABLE)) adopt = adopt_for_caller;
  if (adopt || getenv(PARKING_VARIABLE)) on_private_path = follow_parking;
  open_report(3);
  int status = follow(argv + 4, atoi(argv[2]), &usage);
  return finish(status, &usage);
}

int main(int argc, char **argv) {
  if (argc == 2 && !strcmp(argv[1], "serve")) serve(trace);
  return 125;
}
