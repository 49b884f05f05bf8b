// What a step takes from its caller: resource limits, affinity and priorities.
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { RESOURCES = 16, IOPRIO_OF_PROCESS = 1, MAX_CORES = 8192 };

// Some sandboxes lack the calls for scheduling. What cannot be read has no cores, or is -1.
struct rights {
  struct rlimit limits[RESOURCES];
  unsigned long cores[MAX_CORES / LONG_BIT];
  struct sched_param realtime;
  long policy, nice, io;
};

// Returns 0 if the process has ended. Equal rights have equal bytes.
static int read_rights(pid_t pid, struct rights *into) {
  memset(into, 0, sizeof *into);
  sched_getaffinity(pid, sizeof into->cores, (cpu_set_t *)into->cores);
  syscall(SYS_sched_getparam, pid, &into->realtime);
  into->policy = syscall(SYS_sched_getscheduler, pid);
  if (into->policy >= 0) into->policy &= ~SCHED_RESET_ON_FORK;
  into->nice = getpriority(PRIO_PROCESS, pid);
  into->io = syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, pid);
  // Kernels before 5.18 report class 0, "none", with a level that they refuse to set.
  if (into->io >> 13 == 0) into->io = 0;
  for (int resource = 0; resource < RESOURCES; resource++) {
    if (prlimit(pid, resource, NULL, &into->limits[resource])) return 0;
  }
  return 1;
}
