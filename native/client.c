// The launcher's hot path: passes a compile to the server and prints the reply. It decides nothing.
//
//   client KILN_PATH COMPILER ARGS...
//
// src/server/protocol.ts describes the messages, and src/server/address.ts the socket's path.
// Whatever goes wrong, the compiler is run directly.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ATTEMPTS = 2 };

extern char **environ;
static char cwd[PATH_MAX];
static struct sockaddr_un address = {AF_UNIX, ""};

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static int is_kiln(const char *file) {
  char real[PATH_MAX];
  return realpath(file, real) && !strcmp(strrchr(real, '/'), "/kiln");
}

// Searches PATH as execvp does, passing over links to Kiln.
static _Noreturn void run_plain(char **argv) {
  const char *folders = getenv("PATH");
  char file[2 * PATH_MAX];
  struct stat found;
  int passed_over = 0;
  for (const char *at = folders ? folders : "/usr/bin:/bin"; !strchr(argv[0], '/'); at++) {
    int length = strcspn(at, ":");
    snprintf(file, sizeof file, "%.*s/%s", length ? length : 1, length ? at : ".", argv[0]);
    int runs = !access(file, X_OK) && !stat(file, &found) && S_ISREG(found.st_mode);
    if (runs && !is_kiln(file)) {
      // gcc finds its parts by searching for its own name, which must not lead it to the link.
      if (passed_over) argv[0] = file;
      break;
    }
    passed_over |= runs;
    if (!*(at += length)) {
      fprintf(stderr, "kiln: %s is neither a command nor a program on PATH; see kiln --help\n", argv[0]);
      exit(127);
    }
  }
  execvp(argv[0], argv);
  fprintf(stderr, "kiln: cannot run %s: %s\n", argv[0], strerror(errno));
  exit(errno == ENOENT ? 127 : 126);
}

static int find_socket(void) {
  char store[PATH_MAX], mounts[64] = "", pids[64] = "", folder[32], identity[3 * PATH_MAX];
  struct stat root, own;
  if (variable("KILN_DIR")) snprintf(store, sizeof store, "%s", variable("KILN_DIR"));
  else if (variable("XDG_CACHE_HOME")) snprintf(store, sizeof store, "%s/kiln", variable("XDG_CACHE_HOME"));
  else snprintf(store, sizeof store, "%s/.cache/kiln", variable("HOME") ? variable("HOME") : "");
  if (readlink("/proc/self/ns/mnt", mounts, 63) < 0 || readlink("/proc/self/ns/pid", pids, 63) < 0) return 0;
  if (stat("/", &root)) return 0;
  int relative = *store != '/';
  snprintf(identity, sizeof identity, "%s%s%s\n%s%s%llu %llu %u", relative && cwd[1] ? cwd : "", relative ? "/" : "",
           store, mounts, pids, (unsigned long long)root.st_dev, (unsigned long long)root.st_ino, getegid());
  uint64_t hash = 0xcbf29ce484222325;
  for (const char *at = identity; *at; at++) hash = (hash ^ (unsigned char)*at) * 0x100000001b3;
  sprintf(folder, "/tmp/kiln-%u", geteuid());
  if (lstat(folder, &own) && (mkdir(folder, 0700), lstat(folder, &own))) return 0;
  if (!S_ISDIR(own.st_mode) || own.st_uid != geteuid() || own.st_mode & 077) return 0;
  sprintf(address.sun_path, "%s/%016llx", folder, (unsigned long long)hash);
  return 1;
}

static int connect_to_server(void) {
  int server = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (server >= 0 && !connect(server, (struct sockaddr *)&address, sizeof address)) return server;
  close(server);
  return -1;
}

// The lock spares a parallel build from starting Node once for each of its first compiles.
static int start_server(const char *kiln) {
  char folder[sizeof address.sun_path];
  strcpy(folder, address.sun_path);
  *strrchr(folder, '/') = 0;
  int lock = open(folder, O_RDONLY | O_CLOEXEC);
  flock(lock, LOCK_EX);
  int server = connect_to_server();
  char real[PATH_MAX];
  pid_t child = server < 0 && realpath(kiln, real) ? fork() : -1;
  if (child == 0) {
    int nothing = open("/dev/null", O_RDWR);
    for (int descriptor = 0; descriptor < 3; descriptor++) dup2(nothing, descriptor);
    execl(real, real, "server", "start", NULL);
    _exit(127);
  }
  if (child > 0 && waitpid(child, NULL, 0) != 0) server = connect_to_server();
  close(lock);
  return server;
}

static int send_request(int server, int argc, char **argv) {
  char *request = NULL;
  size_t size = 0;
  struct winsize window = {0};
  mode_t mask = umask(0);
  umask(mask);
  int columns = ioctl(2, TIOCGWINSZ, &window) ? -1 : window.ws_col;
  FILE *out = open_memstream(&request, &size);
  if (!out) return 0;
  fprintf(out, "....%s%ccompile%c%d%c%u%c%d%c%s%c%d%c", BUILD_ID, 0, 0, getpid(), 0, mask, 0, columns, 0, cwd, 0, argc, 0);
  for (char **word = argv; *word; word++) fwrite(*word, 1, strlen(*word) + 1, out);
  for (char **word = environ; *word; word++) fwrite(*word, 1, strlen(*word) + 1, out);
  if (fclose(out)) return 0;
  uint32_t length = size - 4;
  memcpy(request, &length, 4);
  for (size_t done = 0; done < size;) {
    ssize_t sent = send(server, request + done, size - done, MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return 0;
    if (sent > 0) done += sent;
  }
  return 1;
}

// Prints nothing until the reply is whole, so a server that dies midway leaves no trace.
// Exits with the compile's status, or returns the type of the last frame: 0 if there was none.
static int relay_reply(int server) {
  FILE *in = fdopen(server, "r");
  struct { char *bytes; uint32_t length; } streams[2] = {{0}}, last;
  for (int type; in && (type = fgetc(in)) != EOF;) {
    if (fread(&last.length, 4, 1, in) != 1 || !(last.bytes = calloc(1, last.length + 1UL))) break;
    if (fread(last.bytes, 1, last.length, in) != last.length) break;
    if (type == 'o' || type == 'e') {
      streams[type == 'e'] = last;
      continue;
    }
    if (streams[0].length) fwrite(streams[0].bytes, 1, streams[0].length, stdout);
    fflush(stdout);
    if (streams[1].length) fwrite(streams[1].bytes, 1, streams[1].length, stderr);
    if (type == 'x') exit((unsigned char)*last.bytes);
    fclose(in);
    return type;
  }
  if (in) fclose(in);
  return 0;
}

static int disabled(void) {
  const char *value = variable("KILN_DISABLE");
  return value && (!strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "on") || !strcasecmp(value, "yes"));
}

int main(int argc, char **argv) {
  if (argc < 3) return 125;
  if (disabled() || !getcwd(cwd, sizeof cwd) || !find_socket()) run_plain(argv + 2);
  // A server that dies is replaced even after the last attempt, for the next one clears up after it.
  for (int attempt = 0;; attempt++) {
    int server = connect_to_server();
    if (server < 0) server = start_server(argv[1]);
    if (server < 0 || attempt == ATTEMPTS) break;
    if (!send_request(server, argc - 2, argv + 2)) close(server);
    else if (relay_reply(server) == 'p') break;
  }
  run_plain(argv + 2);
}
