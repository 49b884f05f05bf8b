// Runs steps on this machine. `trace serve` takes the requests of spawn.h, whose arguments are
//
//   FOLDER UMASK COLUMNS CALLER PROGRAM ARGS...
//
// and each one's tracer writes the report of tracer.h to descriptor 3.
// The step gets the priorities, affinity and resource limits of process CALLER, unless that is 0.
// The server was chosen so that this takes no privilege (src/server/address.ts).
#include "tracer.h"

#include "spawn.h"

#include <pthread.h>
#include <sched.h>

enum { RESOURCES = 16, IOPRIO_OF_PROCESS = 1, MAX_CORES = 8192 };

static struct rlimit limits[RESOURCES];

// The tracer keeps the server's limits, since it needs descriptor 200.
static void set_limits(void) {
  for (int resource = 0; resource < RESOURCES; resource++) {
    if (setrlimit(resource, &limits[resource])) give_up("setting the caller's limits");
  }
}

// Some sandboxes lack these system calls, so a failed read is ignored. A value that is read and differs must be set.
static void copy_scheduling(pid_t caller) {
  unsigned long cores[MAX_CORES / LONG_BIT] = {0};
  struct sched_param realtime = {0};
  if (!sched_getaffinity(caller, sizeof cores, (cpu_set_t *)cores) && sched_setaffinity(0, sizeof cores, (cpu_set_t *)cores))
    give_up("setting the caller's affinity");
  long policy = syscall(SYS_sched_getscheduler, caller);
  syscall(SYS_sched_getparam, caller, &realtime);
  if (policy >= 0 && policy != syscall(SYS_sched_getscheduler, 0) &&
      syscall(SYS_sched_setscheduler, 0, policy & ~SCHED_RESET_ON_FORK, &realtime))
    give_up("setting the caller's scheduling policy");
  int nice = getpriority(PRIO_PROCESS, caller);
  if (nice != getpriority(PRIO_PROCESS, 0) && setpriority(PRIO_PROCESS, 0, nice)) give_up("setting the caller's nice value");
  long io = syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, caller);
  // Kernels before 5.18 report class 0, "none", with a level that they refuse to set.
  if (io >= 0 && io != syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, 0) &&
      syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, io >> 13 ? io : 0))
    give_up("setting the caller's I/O priority");
}

static void run_as(pid_t caller) {
  for (int resource = 0; resource < RESOURCES; resource++) {
    if (prlimit(caller, resource, NULL, &limits[resource])) give_up("reading the caller's limits");
  }
  copy_scheduling(caller);
  pthread_atfork(NULL, NULL, set_limits);
}

static int trace(int argc, char **argv) {
  struct rusage usage;
  if (argc < 5) return 125;
  folder = argv[0];
  umask(atoi(argv[1]));
  if (atoi(argv[3])) run_as(atoi(argv[3]));
  open_report(3);
  int status = follow(argv + 4, atoi(argv[2]), &usage);
  return finish(status, &usage);
}

int main(int argc, char **argv) {
  if (argc == 2 && !strcmp(argv[1], "serve")) serve(trace);
  return 125;
}
