#include "address.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "processes.h"

char store[2 * PATH_MAX], own[ADDRESS_SIZE], normal[ADDRESS_SIZE];
const char *reached;
uint64_t own_hash;
static char socket_folder[PATH_MAX];

const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

// FNV-1a, 64 bits.
static const uint64_t EMPTY_HASH = 0xcbf29ce484222325;
static uint64_t hash_text(uint64_t hash, const char *text) {
  for (; *text; text++) hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
  return hash;
}

static uint64_t hash_number(uint64_t hash, unsigned long long number) {
  char text[24];
  sprintf(text, "%llu ", number);
  return hash_text(hash, number == RLIM_INFINITY ? "unlimited " : text);
}

static uint64_t hash_credentials(uint64_t hash) {
  static const char *const LINES[] = {"Uid:", "Gid:", "Groups:", "Cap", "NoNewPrivs:", "Seccomp"};
  // Room for the kernel's maximum of 65,536 groups.
  static char text[1 << 20];
  for (char *line = strtok(read_text("/proc/self/status", text, sizeof text), "\n"); line; line = strtok(NULL, "\n")) {
    for (size_t i = 0; i < sizeof LINES / sizeof *LINES; i++) {
      if (!strncmp(line, LINES[i], strlen(LINES[i]))) hash = hash_text(hash, line);
    }
  }
  hash = hash_text(hash, read_text("/proc/self/attr/current", text, 4096));
  return hash_text(hash, read_text("/proc/self/cgroup", text, 65536));
}

// Returns 0 if a limit is too low for a server.
static int hash_limits(uint64_t *hash) {
  static const rlim_t SERVER_NEEDS[16] = {
    [RLIMIT_CPU] = 60, [RLIMIT_FSIZE] = 256 << 20, [RLIMIT_DATA] = 2UL << 30, [RLIMIT_NPROC] = 512, [RLIMIT_AS] = 3UL << 30,
  };
  int suffice = 1;
  for (int resource = 0; resource < 16; resource++) {
    struct rlimit limit = {0};
    if (getrlimit(resource, &limit) || limit.rlim_cur < SERVER_NEEDS[resource]) suffice = 0;
    if (resource == RLIMIT_STACK && limit.rlim_cur < 2 << 20) suffice = 0;
    if (resource == RLIMIT_NOFILE && limit.rlim_max < 256) suffice = 0;
    // make and Node change the other soft limits, so the tracer sets those for each step.
    if (SERVER_NEEDS[resource]) *hash = hash_number(*hash, limit.rlim_cur);
    *hash = hash_number(*hash, limit.rlim_max);
  }
  return suffice;
}

static uint64_t name_socket(char *address, const char *build_id, uint64_t hash, int nice, int policy, int priority) {
  char scheduling[48];
  struct stat users = {0};
  stat("/proc/self/ns/user", &users);
  sprintf(scheduling, "%d %d %d", nice, policy, priority);
  hash = hash_text(hash, scheduling);
  sprintf(address, "%s/%016llx-%llu-%.32s-%016llx", socket_folder, (unsigned long long)hash_text(EMPTY_HASH, store),
          (unsigned long long)users.st_ino, build_id, (unsigned long long)hash);
  return hash;
}

static void find_store(const char *cwd) {
  const char *start = variable("KILN_DIR"), *rest = "";
  if (!start) start = variable("XDG_CACHE_HOME"), rest = "/kiln";
  if (!start) start = variable("HOME") ? variable("HOME") : "", rest = "/.cache/kiln";
  int relative = *start && *start != '/';
  snprintf(store, sizeof store, "%s%s%s%s", relative && cwd[1] ? cwd : "", relative ? "/" : "", start, rest);
}

static int use_socket_folder_in(const char *parent) {
  struct stat folder;
  if (!parent || *parent != '/') return 0;
  if (snprintf(socket_folder, sizeof socket_folder, "%s/kiln-%u", parent, geteuid()) >= PATH_MAX) return 0;
  if (lstat(socket_folder, &folder) && (mkdir(socket_folder, 0700), lstat(socket_folder, &folder))) return 0;
  return S_ISDIR(folder.st_mode) && folder.st_uid == geteuid() && !(folder.st_mode & 077) && !access(socket_folder, W_OK);
}

// src/base/temporary.ts chooses the same folder.
static int find_socket_folder(void) {
  return use_socket_folder_in("/tmp") || use_socket_folder_in(getenv("XDG_RUNTIME_DIR")) || use_socket_folder_in(getenv("TMPDIR"));
}

const char *find_addresses(const char *build_id, const char *cwd) {
  char self[16] = "", first_mount[16], namespaces[NAMESPACES_SIZE];
  struct stat root;
  if (stat("/", &root) || !find_socket_folder())
    return "there is no private folder for a socket; set TMPDIR to the absolute path of a folder that you can write";
  find_store(cwd);
  uint64_t hash = hash_text(EMPTY_HASH, namespaces_of(getpid(), namespaces));
  hash = hash_number(hash_number(hash, root.st_dev), root.st_ino);
  hash = hash_credentials(hash_number(hash, atoi(read_text("/proc/self/mountinfo", first_mount, sizeof first_mount))));
  int limits_suffice = hash_limits(&hash);
  struct sched_param realtime = {0};
  // musl does not pass these two calls on to the kernel.
  syscall(SYS_sched_getparam, 0, &realtime);
  int policy = syscall(SYS_sched_getscheduler, 0) & ~SCHED_RESET_ON_FORK, nice = getpriority(PRIO_PROCESS, 0);
  own_hash = name_socket(own, build_id, hash, nice, policy, realtime.sched_priority);
  if (nice >= 0 && !realtime.sched_priority && (nice || policy)) name_socket(normal, build_id, hash, 0, SCHED_OTHER, 0);
  // The server and the tracer look processes up in /proc.
  if (readlink("/proc/self", self, sizeof self - 1) < 0 || atoi(self) != getpid())
    return "/proc belongs to another PID namespace; mount this one's";
  return limits_suffice ? NULL : "a resource limit (ulimit -a) is too low for a server; raise it as docs/server.md says";
}

static int connect_to(const char *path) {
  struct timeval timeout = {0, SOCKET_TIMEOUT_MS * 1000};
  struct sockaddr_un address = {AF_UNIX, ""};
  int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), file = -1;
  if (server < 0) return -1;
  setsockopt(server, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
  setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  // A path that is too long for a socket address is reached through a descriptor.
  if (strlen(path) < sizeof address.sun_path) strcpy(address.sun_path, path);
  else sprintf(address.sun_path, "/proc/self/fd/%d", file = open(path, O_PATH | O_CLOEXEC));
  if (connect(server, (const struct sockaddr *)&address, sizeof address)) close(server), server = -1;
  if (file >= 0) close(file);
  return server;
}

int connect_to_server(void) {
  int server = *normal ? connect_to(reached = normal) : -1;
  return server < 0 ? connect_to(reached = own) : server;
}
