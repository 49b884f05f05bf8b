#include "tracee.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "file-state.h"

char root[PATH_MAX];

int starts(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

const char *on_disk(const char *path, char *into) {
  int of_the_kernel = starts(path, "/proc/") || starts(path, "/sys/") || starts(path, "/dev/");
  if (!*root || *path != '/' || (of_the_kernel && !starts(path, "/dev/shm"))) return path;
  return strcat(strcpy(into, root), path);
}

int as_seen(char *path) {
  size_t length = strlen(root);
  if (!length || !starts(path, root)) return 0;
  if (path[length]) memmove(path, path + length, strlen(path + length) + 1);
  else strcpy(path, "/");
  return 1;
}

ssize_t peek(pid_t pid, unsigned long address, void *into, size_t size) {
  struct iovec local = {into, size}, remote = {(void *)address, size};
  return process_vm_readv(pid, &local, 1, &remote, 1, 0);
}

int peek_path(pid_t pid, unsigned long address, char *into) {
  for (size_t done = 0; done < PATH_MAX - 256;) {
    // Aligned pieces never cross into an unmapped page.
    ssize_t got = peek(pid, address + done, into + done, 256 - (address + done) % 256);
    if (got <= 0) return 0;
    if (memchr(into + done, 0, got)) return 1;
    done += got;
  }
  return 0;
}

int descriptor_path(pid_t pid, int descriptor, char *into) {
  char link[64];
  if (descriptor == AT_FDCWD) sprintf(link, "/proc/%d/cwd", pid);
  else sprintf(link, "/proc/%d/fd/%d", pid, descriptor);
  ssize_t length = readlink(link, into, PATH_MAX - 1);
  into[length < 0 ? 0 : length] = 0;
  as_seen(into);
  return length > 0;
}

void stat_settled(const char *path, char *state) {
  struct stat s;
  for (int tries = 0;; tries++) {
    struct timespec now = coarse_time();
    if (stat(path, &s)) { strcpy(state, "-"); return; }
    if (!S_ISREG(s.st_mode) || is_settled(&s, now) || tries == 30) break;
    usleep(1000);
  }
  if (S_ISREG(s.st_mode)) print_state(&s, state);
  else strcpy(state, S_ISDIR(s.st_mode) ? "d" : "?");
}
