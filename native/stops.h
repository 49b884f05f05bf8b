// What the libraries that park a front end share: its stops, and the commands that it takes there. See parking.h.
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include "parking.h"
#include "rights.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FOLDER_FD = 200 };

static char text_path[PATH_MAX], output_path[PATH_MAX], token[64];
static long long offset;
static int may_stop;
static struct rights rights_at_start;

__attribute__((constructor)) static void configure(void) {
  const char *value = getenv(PARKING_VARIABLE);
  may_stop = value && sscanf(value, "%lld %63s %4095[^\n] %4095s", &offset, token, text_path, output_path) >= 3;
  unsetenv(PARKING_VARIABLE);
  // The front ends raise their own limits.
  read_rights(0, &rights_at_start);
}

static long cpu_us(const struct rusage *usage) {
  return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 + usage->ru_utime.tv_usec + usage->ru_stime.tv_usec;
}

// The time is the child's, and this process's since the last report.
static void report_end(int status, const struct rusage *child) {
  static long reported_us;
  struct rusage own;
  char message[256];
  getrusage(RUSAGE_SELF, &own);
  long spent_us = cpu_us(&own) - reported_us + (child ? cpu_us(child) : 0);
  reported_us = cpu_us(&own);
  sprintf(message, END_MESSAGE "%d %ld %ld %s", status, spent_us / 1000, (child ? child : &own)->ru_maxrss, token);
  access(message, F_OK);
  if (write(1, token, strlen(token)) < 0 || write(2, token, strlen(token)) < 0) _exit(125);
}

static void enter_folder(const char *folder) {
  char message[PATH_MAX];
  if (snprintf(message, sizeof message, FOLDER_MESSAGE "%s", folder) >= PATH_MAX - 256) _exit(125);
  access(message, F_OK);
  int opened = open(folder, O_RDONLY | O_DIRECTORY);
  if (opened < 0 || dup2(opened, FOLDER_FD) < 0 || close(opened)) _exit(125);
}

// Returns when this process, or a child, is to go on. If anything goes wrong it exits, and the step runs afresh.
// `prepare` runs before each fork, in the command's folder.
static void stop(int kind, void (*prepare)(void)) {
  int commands[2], status;
  if (pipe(commands) || dup2(commands[0], COMMAND_FD) < 0 || close(commands[0])) _exit(125);
  report_end(kind, NULL);
  for (;;) {
    // A command is one write of at most PIPE_BUF bytes.
    char command[PIPE_BUF + 1] = "", *folder;
    struct rights rights;
    struct rusage usage;
    if (read(COMMAND_FD, command, PIPE_BUF) <= 0) _exit(125);
    pid_t caller = strtol(command + 1, &folder, 10);
    if (!read_rights(caller, &rights) || memcmp(&rights, &rights_at_start, sizeof rights)) _exit(125);
    enter_folder(folder + 1);
    if (prepare) prepare();
    may_stop = *command == 'p';
    pid_t child = *command == 'f' ? fork() : 0;
    if (child == 0) break;
    if (child < 0 || wait4(child, &status, 0, &usage) != child) _exit(125);
    report_end(status, &usage);
  }
  close(COMMAND_FD);
  close(commands[1]);
}
