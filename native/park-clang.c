// Preloaded into clang, which maps its source into memory. The pages after the leading includes are left unreadable, so
// clang faults when it first looks at one. It waits there, and forks for each source that starts with the same bytes.
// The child fills those pages, and has its own names in place of the placeholders on the command line. See parking.h.
#undef _FORTIFY_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "stops.h"

enum { MAX_VALUES_BYTES = 4096, MAX_COPIES = 1024 };

static char *unread;
static size_t unread_size;
static struct sigaction clangs_handler;

static int output = -1;
static char *written;
static size_t written_size;

static char values[MAX_VALUES_BYTES];
// Where clang has a placeholder, and the offset of its value in `values`.
static struct { char *at; size_t value; } copies[MAX_COPIES];
static int copy_count;

static void read_exactly(int file, char *into, size_t size, off_t from) {
  for (ssize_t got; size > 0; into += got, from += got, size -= got)
    if ((got = pread(file, into, size, from)) <= 0) _exit(125);
}

static int is_same_file(int descriptor, const char *path) {
  struct stat opened, named;
  return !fstat(descriptor, &opened) && !stat(path, &named) && opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

// clang opens its output before it parses. Each child gets a new one with the same bytes.
static void keep_output(void) {
  for (int descriptor = 3; descriptor < PRIVATE_FD && output < 0; descriptor++) {
    int flags = fcntl(descriptor, F_GETFL);
    if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY && is_same_file(descriptor, output_path)) output = descriptor;
  }
  int file = open(output_path, O_RDONLY);
  if (output < 0 || file < 0) _exit(125);
  written_size = lseek(file, 0, SEEK_END);
  if (!(written = malloc(written_size + 1))) _exit(125);
  read_exactly(file, written, written_size, 0);
  close(file);
}

static void renew_output(void) {
  int file = open(output_path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (file < 0 || write(file, written, written_size) != (ssize_t)written_size || dup2(file, output) < 0 || close(file))
    _exit(125);
}

static void find_copies(char *start, char *end) {
  for (char *placeholder = values; *placeholder; placeholder += 2 * (strlen(placeholder) + 1)) {
    size_t length = strlen(placeholder);
    for (char *at = start; (at = memmem(at, end - at, placeholder, length)); at += length) {
      if (at == placeholder) continue;
      if (copy_count == MAX_COPIES) _exit(125);
      copies[copy_count].at = at;
      copies[copy_count++].value = placeholder + length + 1 - values;
    }
  }
}

static void read_values(void) {
  int file = open(SUBSTITUTIONS_FILE, O_RDONLY);
  if (file < 0 || read(file, values, sizeof values - 2) < 0 || close(file)) _exit(125);
}

// Every child has the same placeholders, so the parent searches its memory once for all.
static void find_placeholders(void) {
  read_values();
  if (!*values) return;
  FILE *maps = fopen("/proc/self/maps", "r");
  if (!maps) _exit(125);
  char *start, *end, access[5];
  unsigned long inode;
  while (fscanf(maps, "%p-%p %4s %*s %*s %lu%*[^\n]", (void **)&start, (void **)&end, access, &inode) == 4)
    if (!strcmp(access, "rw-p") && inode == 0) find_copies(start, end);
  fclose(maps);
}

static void on_fault(int signal, siginfo_t *fault, void *context) {
  (void)context;
  sigaction(signal, &clangs_handler, NULL);
  // Any other fault comes again, and is clang's.
  if ((size_t)((char *)fault->si_addr - unread) > unread_size) return;
  int saved_errno = errno;
  keep_output();
  find_placeholders();
  stop(AT_OFFSET);
  read_values();
  int text = open(text_path, O_RDONLY);
  if (text < 0 || lseek(text, 0, SEEK_END) != (off_t)(offset + unread_size)) _exit(125);
  if (mprotect(unread, unread_size, PROT_READ | PROT_WRITE)) _exit(125);
  read_exactly(text, unread, unread_size, offset);
  close(text);
  renew_output();
  for (int i = 0; i < copy_count; i++) memcpy(copies[i].at, values + copies[i].value, strlen(values + copies[i].value));
  errno = saved_errno;
}

// The text is placed so that a page starts at the offset. The NUL after its end can be read if it starts a page too.
static void *map_text(int text, size_t size) {
  size_t page = getpagesize(), lead = (page - offset % page) % page;
  char *pages = mmap(NULL, lead + size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) _exit(125);
  read_exactly(text, pages + lead, offset, 0);
  unread = pages + lead + offset;
  unread_size = size - offset;
  struct sigaction handler = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};
  if (mprotect(unread, unread_size, PROT_NONE) || sigaction(SIGSEGV, &handler, &clangs_handler)) _exit(125);
  return pages + lead;
}

void *mmap(void *address, size_t size, int protection, int flags, int file, off_t from) {
  // The text's size is a power of two, and one byte.
  int may_be_text = may_stop && !unread && file >= 0 && from == 0 && ((size - 1) & (size - 2)) == 0;
  if (may_be_text && is_same_file(file, text_path)) return map_text(file, size);
  return (void *)syscall(SYS_mmap, address, size, protection, flags, file, from);
}

void *mmap64(void *address, size_t size, int protection, int flags, int file, off64_t from) {
  return mmap(address, size, protection, flags, file, from);
}
