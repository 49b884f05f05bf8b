// Preloaded into gcc. See lookups.h.
#undef _FORTIFY_SOURCE
#include "lookups.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "file-state.h"

// The C library's function, or that of another preloaded library.
#define NEXT(name) ({ static __typeof__(name) *next; next ?: (next = dlsym(RTLD_NEXT, #name)); })

static struct lookups list;
// Only the first thread of the first process lists.
static __thread int is_listing;

static void tell_tracer(const void *address) {
  char message[sizeof LIST_MESSAGE + 20];
  int saved_errno = errno;
  sprintf(message, LIST_MESSAGE "%lx", (unsigned long)address);
  access(message, F_OK);
  list.size = 0;
  errno = saved_errno;
}

static void stop_listing(void) { is_listing = 0; }

// Other programs that inherit the library, such as shells, may end without running its destructor. A wrapper's own
// preloaded library must see every call.
__attribute__((constructor)) static void start(void) {
  const char *name = program_invocation_short_name, *preloaded = getenv("LD_PRELOAD");
  if (!preloaded || strpbrk(preloaded, ": ")) return;
  is_listing = (!strcmp(name, "cc1") || !strcmp(name, "cc1plus")) && !pthread_atfork(NULL, NULL, stop_listing);
  if (is_listing) tell_tracer(&list);
}

__attribute__((destructor)) static void end(void) {
  if (is_listing) tell_tracer(NULL);
  stop_listing();
}

// Gives the path for a call that does not stop, which must be absolute, or NULL if the look-up is left to the tracer.
static const char *unstopped(const char *path) {
  static char absolute[PATH_MAX];
  if (!is_listing || !*path || !strncmp(path, "/proc/", 6) || strlen(path) >= PATH_MAX / 2) return NULL;
  if (*path == '/') return path;
  strcpy(stpcpy(absolute, "/proc/self/cwd/"), path);
  return absolute;
}

static void add(const char *kind, const char *path, const char *state) {
  if (list.size + PATH_MAX > sizeof list.records) tell_tracer(&list);
  char *end = list.records + list.size;
  list.size = stpcpy(stpcpy(stpcpy(end, kind) + 1, path) + 1, state) + 1 - list.records;
}

enum found { LEFT_TO_TRACER, ABSENT, REGULAR };

// Links, folders, special files and files that have only just changed are left to the tracer.
static enum found look_up(const char *kind, const char *path, struct stat *s) {
  char state[STATE_SIZE] = "-";
  const char *absolute = unstopped(path);
  if (!absolute) return LEFT_TO_TRACER;
  struct timespec now = coarse_time();
  int is_absent = syscall(SYS_newfstatat, LISTED_FD, absolute, s, AT_SYMLINK_NOFOLLOW) < 0;
  if (is_absent ? errno != ENOENT : !S_ISREG(s->st_mode) || !is_settled(s, now)) return LEFT_TO_TRACER;
  if (!is_absent) print_state(s, state);
  add(kind, path, state);
  return is_absent ? ABSENT : REGULAR;
}

ssize_t listed_readlink(const char *path, char *into, size_t size) {
  const char *absolute = unstopped(path);
  int is_no_link = absolute && syscall(SYS_readlinkat, LISTED_FD, absolute, into, size) < 0;
  if (!is_no_link) return readlink(path, into, size);
  add("l", path, "-");
  return -1;
}

int open(const char *path, int flags, ...) {
  struct stat s;
  va_list more;
  va_start(more, flags);
  int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(more, int) : 0;
  va_end(more);
  enum found found = (flags & ~O_NOCTTY) == O_RDONLY ? look_up("r", path, &s) : LEFT_TO_TRACER;
  return found == ABSENT ? -1 : found == REGULAR ? syscall(SYS_openat, LISTED_FD, unstopped(path), flags) : NEXT(open)(path, flags, mode);
}

int stat(const char *path, struct stat *s) {
  enum found found = look_up("s", path, s);
  return found == ABSENT ? -1 : found == REGULAR ? 0 : NEXT(stat)(path, s);
}

// From glibc 2.33 to 2.38 this is a call that takes a path, and so stops.
int fstat(int descriptor, struct stat *s) { return is_listing ? syscall(SYS_fstat, descriptor, s) : NEXT(fstat)(descriptor, s); }
