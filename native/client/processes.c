#include "processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *read_text(const char *path, char *into, size_t size) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  ssize_t length = file < 0 ? 0 : read(file, into, size - 1);
  if (file >= 0) close(file);
  into[length < 0 ? 0 : length] = 0;
  return into;
}

char *read_proc(pid_t pid, const char *name, char *into, size_t size) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
  return read_text(path, into, size);
}

struct process process_of(pid_t pid) {
  char text[1024], *fields = strrchr(read_proc(pid, "stat", text, sizeof text), ')');
  struct process found = {0};
  unsigned long long user = 0, system = 0;
  if (!fields) return found;
  sscanf(fields, ") %c %*s %*s %d %*s %*s %*s %*s %*s %*s %*s %llu %llu %*s %*s %*s %*s %*s %*s %llu",
         &found.state, &found.session, &user, &system, &found.started_at);
  if (found.state == 'Z' || found.state == 'X') found.state = 0;
  found.is_server = strstr(text, "(kiln server)") || strstr(text, "(kiln worker)");
  found.cpu_ticks = user + system;
  return found;
}

int is_runnable(pid_t pid) {
  char path[64], children[4096];
  int runnable = 0;
  sprintf(path, "/proc/%d/task", pid);
  DIR *threads = opendir(path);
  for (struct dirent *entry; threads && !runnable && (entry = readdir(threads));) {
    pid_t thread = atoi(entry->d_name);
    if (!thread) continue;
    struct process own = process_of(thread);
    runnable = own.state == 'R' || own.state == 'D';
    sprintf(path, "task/%d/children", thread);
    char *at = read_proc(pid, path, children, sizeof children);
    for (pid_t child; !runnable && (child = strtol(at, &at, 10)) > 0;)
      runnable = process_of(child).session == own.session && is_runnable(child);
  }
  if (threads) closedir(threads);
  return runnable;
}

int is_traced(void) {
  char status[1024], *line = strstr(read_text("/proc/self/status", status, sizeof status), "\nTracerPid:");
  int tracer = line ? atoi(strchr(line, ':') + 1) : 0;
  return tracer && strcmp(read_proc(tracer, "comm", status, sizeof status), "kiln-watch\n");
}

char *namespaces_of(pid_t pid, char *into) {
  static const char *const KINDS[] = {"mnt", "pid", "user", "net"};
  char path[64], *at = into;
  for (size_t i = 0; i < sizeof KINDS / sizeof *KINDS; i++) {
    sprintf(path, "/proc/%d/ns/%s", pid, KINDS[i]);
    ssize_t length = readlink(path, at, 48);
    if (length > 0) at += length;
  }
  *at = 0;
  return into;
}
