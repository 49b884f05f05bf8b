#include "rights.h"

#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int read_rights(pid_t pid, struct rights *into) {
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
