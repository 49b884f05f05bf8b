// What a step takes from its caller: resource limits, affinity and priorities.
#pragma once
#include <limits.h>
#include <sched.h>
#include <sys/resource.h>

enum { RESOURCES = 16, IOPRIO_OF_PROCESS = 1, MAX_CORES = 8192 };

// Some sandboxes lack the calls for scheduling. What cannot be read has no cores, or is -1.
struct rights {
  struct rlimit limits[RESOURCES];
  unsigned long cores[MAX_CORES / LONG_BIT];
  struct sched_param realtime;
  long policy, nice, io;
};

// Returns 0 if the process has ended. Equal rights have equal bytes.
__attribute__((visibility("hidden"))) int read_rights(pid_t pid, struct rights *into);
