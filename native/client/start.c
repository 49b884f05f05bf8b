#include "start.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "address.h"
#include "processes.h"
#include "sandbox.h"

// Limits for detecting a hung start. A healthy one never sleeps, and takes a fraction of START_CPU_TICKS.
enum { START_POLL_MS = 10, START_ASLEEP_MS = 600, START_CPU_TICKS = 150, START_TIMEOUT_MS = 60000 };

static char start_lock[sizeof own + 16];

// Returns the holder of the lock, or 0. Removes the lock of a process that has ended.
static pid_t starting_server(void) {
  char target[64] = "";
  pid_t pid = 0;
  unsigned long long started_at = 0;
  if (readlink(start_lock, target, sizeof target - 1) < 0) return 0;
  sscanf(target, "%d %llu", &pid, &started_at);
  struct process holder = process_of(pid);
  if (pid > 1 && holder.state && holder.started_at == started_at) return pid;
  unlink(start_lock);
  return 0;
}

static int take_start_lock(void) {
  char target[64];
  sprintf(target, "%d %llu", getpid(), process_of(getpid()).started_at);
  return !symlink(target, start_lock);
}

// The server must hold none of the build's pipes.
static void close_inherited(int first, int except) {
  DIR *open_files = opendir("/proc/self/fd");
  for (struct dirent *entry; open_files && (entry = readdir(open_files));) {
    int descriptor = atoi(entry->d_name);
    if (descriptor >= first && descriptor != except && descriptor != dirfd(open_files)) close(descriptor);
  }
}

static _Noreturn void exec_server(const struct installation *kiln, int until_exec) {
  char script[PATH_MAX + 16];
  struct rlimit address_space;
  cpu_set_t every_core;
  // A server under `strace -f` could not trace its steps, and strace would wait for it to exit.
  if (is_traced()) _exit(0);
  // watch.c knows a server by this real path.
  if (!realpath(kiln->dist, script)) _exit(127);
  strcat(script, "/server.js");
  setsid();
  until_exec = fcntl(until_exec, F_DUPFD_CLOEXEC, 3);
  int nothing = open("/dev/null", O_RDWR);
  for (int descriptor = 0; descriptor < 3; descriptor++) dup2(nothing, descriptor);
  close_inherited(3, until_exec);
  if (!take_start_lock()) _exit(0);
  if (connect_to_server() >= 0) unlink(start_lock), _exit(0);
  // The server works for callers on any core. Each step gets its own caller's affinity and I/O priority.
  memset(&every_core, 0xff, sizeof every_core);
  sched_setaffinity(0, sizeof every_core, &every_core);
  syscall(SYS_ioprio_set, 1, 0, 0);
  unsetenv("NODE_OPTIONS");
  // glibc otherwise reserves 64 MiB for each thread, until no address space is left.
  if (!getrlimit(RLIMIT_AS, &address_space) && address_space.rlim_cur != RLIM_INFINITY) setenv("MALLOC_ARENA_MAX", "1", 1);
  // A small young generation keeps the server's memory low; it allocates little that lives.
  execlp(kiln->node, "node", "--max-semi-space-size=4", script, own, NULL);
  _exit(127);
}

// Returns once the new process has the lock or has given up. Forks twice, since the client may exec the compiler, which
// must not inherit a child.
static void spawn_server(const struct installation *kiln) {
  int until_exec[2];
  char nothing;
  if (pipe2(until_exec, O_CLOEXEC)) return;
  pid_t child = fork();
  if (child == 0 && fork() == 0) exec_server(kiln, until_exec[1]);
  if (child == 0) _exit(0);
  close(until_exec[1]);
  if (child > 0) waitpid(child, NULL, 0);
  while (read(until_exec[0], &nothing, 1) > 0) {}
  close(until_exec[0]);
}

int start_server(const struct installation *kiln, char **command, int is_patient) {
  int asleep_ms = 0, spawned = 0;
  sprintf(start_lock, "%s.starting", own);
  for (int waited_ms = 0;; waited_ms += START_POLL_MS) {
    pid_t starting = starting_server();
    int server = connect_to_server();
    if (server >= 0) return server;
    if (!starting) {
      // If the start that this client watched was hanging, another would hang too.
      if (spawned++ || (asleep_ms > START_ASLEEP_MS / 3 && !is_patient)) return -1;
      if (command && is_single_use_sandbox(command)) return -1;
      spawn_server(kiln);
      continue;
    }
    if (!is_runnable(starting)) asleep_ms += START_POLL_MS;
    int seems_hung = asleep_ms > START_ASLEEP_MS || process_of(starting).cpu_ticks > START_CPU_TICKS;
    if ((seems_hung && !is_patient) || waited_ms > START_TIMEOUT_MS) {
      if (starting_server() == starting) kill(-starting, SIGKILL);
      return connect_to_server();
    }
    usleep(START_POLL_MS * 1000);
  }
}
