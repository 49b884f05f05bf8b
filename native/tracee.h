// Reads a traced process's registers, memory and paths.
#pragma once
#include <limits.h>
#include <linux/audit.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/user.h>

#if defined(__x86_64__)
#define NATIVE_ABI AUDIT_ARCH_X86_64
#define ARGUMENTS(r) {r.rdi, r.rsi, r.rdx, r.r10, r.r8}
#define RESULT(r) r.rax
#define CALL_NUMBER(r) r.orig_rax
#elif defined(__aarch64__)
#define NATIVE_ABI AUDIT_ARCH_AARCH64
#define ARGUMENTS(r) {r.regs[0], r.regs[1], r.regs[2], r.regs[3], r.regs[4]}
#define RESULT(r) r.regs[0]
#define CALL_NUMBER(r) r.regs[8]
#endif

// NONE stands for an argument that a system call lacks. Older kernel headers lack the numbers of these calls.
enum { NONE = -1, OPENAT2 = 437, FACCESSAT2 = 439, STATX = __NR_statx, IO_URING_SETUP = 425 };

// The folder that the traced program sees as /. Empty when paths are not redirected.
extern char root[PATH_MAX];

int starts(const char *text, const char *prefix);
// Maps a path as the program names it to the real path under `root`. `into` has room for three paths.
const char *on_disk(const char *path, char *into);
// The inverse of `on_disk`, in place. Returns whether the path was under the root.
int as_seen(char *path);
ssize_t peek(pid_t pid, unsigned long address, void *into, size_t size);
int peek_path(pid_t pid, unsigned long address, char *into);
int descriptor_path(pid_t pid, int descriptor, char *into);
// File times move in clock ticks. Once the tick of a file's last change has passed, any further
// change shows in its ctime, so the state reported here identifies what the program read.
void stat_settled(const char *path, char *state);
