// Runs one program and reports every path that it, or anything it starts, looks at. Used by trace.c and relocate.c.
//
// A seccomp filter stops the program only at calls that take a path, so static programs and raw
// system calls are seen too; lookups.h has the one exception. The report is made of NUL-terminated fields:
//
//   r|x|s|w  PATH  STATE        read, run, stat, write; STATE is stat(2) at that time, or for a write "+" if it keeps the content
//   l  PATH  STATE              readlink; STATE is ">" and the target, or "-" if PATH is no link
//   d  PATH  STATE              list; STATE is each name after a "/", or "-" if PATH cannot be listed
//   p  PATH  -                  a named pipe that was about to be opened
//   R  PID                      the process that makes the reads that follow
//   F  PID  CHILD               a process or thread was created
//   E  PID  CWD  EXECUTABLE  ARGC ARGV...  ENVC ENV...     a program started
//   Q  PID  WAIT_STATUS         a process ended
//   P  PATH                     a path in the private folder; only for a program that may be parked
//   N                           a write failed for want of room
//   U  REASON                   something happened that paths do not describe
//   T  CPU_MS                   the tracer's own time
//   Z  WAIT_STATUS  CPU_MS  PEAK_KB            the last record
//
// A path is reported again only if its state has changed, a regular file is read again, or a folder is passed to stat again.
// A program that opens a named pipe is killed first, so that the plain compiler finds the pipe untouched.
// A program whose write fails for want of room is killed: ptxas and fatbinary would go on, and exit with 0.
// Everything traced dies with the tracer, and the tracer dies with its parent.
#pragma once
#include <sys/ptrace.h>

#include "report.h"
#include "tracee.h"

enum { FOLDER_FD = 200 };
#define TRACE_OPTIONS (long)(PTRACE_O_TRACESECCOMP | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | \
                             PTRACE_O_TRACECLONE | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)

// `folder` and `path` are argument positions. An open's flags follow its path. Kind 0 is not reported.
struct call { int number; char kind; int folder, path; };

// The step's private folder.
extern const char *folder;
// May change a call after it has been reported. If it returns 1, `after_call` runs when the call returns.
extern int (*before_call)(pid_t, const struct call *, struct user_regs_struct *);
extern void (*after_call)(pid_t);
// If set, it is given each path in the private folder.
extern void (*on_private_path)(const char *);
// If set, it gives a process that it has seized, which is followed in place of a new one. `terminal` may be -1.
extern pid_t (*adopt)(int terminal);
// The process whose end ends the trace.
extern pid_t program_pid;
// The process that copies the terminal to standard error, if there is one.
extern pid_t copier;

// Opens `folder` as descriptor 200, so that /proc/self/fd/200 is one constant name for every step's
// private folder. When `columns` is not negative, standard error is a terminal that wide.
// Writes the report but for its last record, which `finish` adds.
int follow(char **argv, int columns, struct rusage *usage);
void forget_reported_paths(void);
