#include "sandbox.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "address.h"
#include "processes.h"

enum { LASTING_TICKS = 100, LAST_SANDBOX_SECONDS = 5 };

static int same_start(pid_t pid, const char *name) {
  char ours[32], theirs[32];
  return !strcmp(read_proc(getpid(), name, ours, sizeof ours), read_proc(pid, name, theirs, sizeof theirs));
}

static int shares_namespaces(pid_t pid, const char *ours) {
  char theirs[NAMESPACES_SIZE];
  if (*namespaces_of(pid, theirs)) return !strcmp(ours, theirs);
  // Fall back on files that anyone may read. mountinfo starts with a mount id, which belongs to one namespace.
  return same_start(pid, "mountinfo") && same_start(pid, "uid_map");
}

// Returns the start time of another process in these namespaces: the oldest, or any from before `early`. 0 if there is none.
static unsigned long long oldest_neighbour(unsigned long long early) {
  char ours[NAMESPACES_SIZE];
  unsigned long long oldest = 0;
  namespaces_of(getpid(), ours);
  DIR *all = opendir("/proc");
  for (struct dirent *entry; all && (!oldest || oldest > early) && (entry = readdir(all));) {
    pid_t pid = atoi(entry->d_name);
    if (!pid || pid == getpid() || !shares_namespaces(pid, ours)) continue;
    struct process other = process_of(pid);
    if (other.state && !other.is_server && (!oldest || other.started_at < oldest)) oldest = other.started_at ? other.started_at : 1;
  }
  if (all) closedir(all);
  return oldest;
}

int is_alone_in_namespaces(void) { return !oldest_neighbour(ULLONG_MAX); }

// Device code takes long enough to compile that a hit repays a server started for one call.
static int names_device_code(char **argv) {
  for (char **word = argv; *word; word++) {
    const char *suffix = strrchr(*word, '.');
    if (suffix && (!strcmp(suffix, ".cu") || !strcmp(suffix, ".hip"))) return 1;
    const char *language = strncmp(*word, "-x", 2) ? NULL : (*word)[2] ? *word + 2 : word[1];
    if (language && (!strncmp(language, "cu", 2) || !strcmp(language, "hip"))) return 1;
  }
  return strstr(argv[0], "hipcc") != NULL;
}

int is_single_use_sandbox(char **command) {
  if (names_device_code(command)) return 0;
  struct timespec now;
  clock_gettime(CLOCK_BOOTTIME, &now);
  unsigned long long early = now.tv_sec * 100ULL + now.tv_nsec / 10000000 - LASTING_TICKS, oldest = oldest_neighbour(early);
  if (!oldest || oldest <= early) return !oldest;
  // New namespaces with a shell or a build tool in them may be a sandbox or a container. Assume a container, unless
  // other new namespaces have just made a single call. The kernel reuses namespace numbers, hence the start time.
  char file[sizeof store + 16], last[48], this[48];
  struct stat written;
  sprintf(file, "%s/last-sandbox", store);
  sprintf(this, "%016llx %llu\n", (unsigned long long)own_hash, oldest);
  int recent = !stat(file, &written) && labs(time(NULL) - written.st_mtime) <= LAST_SANDBOX_SECONDS;
  if (!strcmp(read_text(file, last, sizeof last), this)) return 0;
  int out = open(file, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
  if (out >= 0) dprintf(out, "%s", this), close(out);
  return recent && *last;
}
