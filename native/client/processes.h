// What /proc says of other processes. src/base/processes.ts reads the same fields.
#pragma once
#include <sys/types.h>

enum { NAMESPACES_SIZE = 256 };

// `state` is 0 once the process has ended. Times are in clock ticks, which are hundredths of a second.
struct process { char state; int is_server, session; unsigned long long cpu_ticks, started_at; };

// Reads as much of a small file as fits. The text is empty if the file cannot be read.
char *read_text(const char *path, char *into, size_t size);
char *read_proc(pid_t pid, const char *name, char *into, size_t size);
struct process process_of(pid_t pid);
// Whether a thread of the process, or of a descendant in its session, is running, or waits for a core or a disk.
// This holds for a process that is slow on a loaded machine, and not for one that hangs.
int is_runnable(pid_t pid);
// The tracer of watch.c does not count, since it lets a server go.
int is_traced(void);
// The names of a process's namespaces. Empty if it may not be inspected.
char *namespaces_of(pid_t pid, char *into);
