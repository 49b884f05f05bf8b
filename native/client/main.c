// The launcher's hot path, and the only program that works out a server's address or starts one.
//
//   client BUILD_ID NODE DIST compile COMPILER ARGS...   passes a compile to the server and prints the reply
//   client BUILD_ID NODE DIST addresses                  prints those of this process's servers, best first, each with a NUL
//   client BUILD_ID NODE DIST start [patiently]          prints the address of a server that listens, or else fails
//
// src/server/protocol.ts describes the messages. Whatever goes wrong with a compile, the compiler is run directly.
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "address.h"
#include "processes.h"
#include "sandbox.h"
#include "start.h"

enum { ATTEMPTS = 2, CONNECTIONS = 4, SUSPENDED_MS = 200, ASLEEP_MS = 800 };
// A healthy server sends a frame every second. src/base/silence.ts has the same limits for one that does not.
enum { HUNG_ASLEEP_MS = 5000, HUNG_CPU_TICKS = 1000, HUNG_MS = 120000 };
// The frame types of src/server/protocol.ts that the client tells apart.
enum { ALIVE = 'a', STDOUT = 'o', STDERR = 'e', EXIT = 'x', PLAIN = 'p' };

static char cwd[PATH_MAX];

struct connection {
  int socket, accepted, abandoned, was_hung;
  // The time since the server's last frame, and what the server did with it.
  struct silence { int ms, suspended_ms, asleep_ms; unsigned long long first_cpu_ticks; } silence;
  struct frame { char *bytes; uint32_t length; } last;
};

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

// The server's workers are in its process group, and their compilers die with them.
static void kill_server(pid_t pid) {
  kill(-pid, SIGKILL);
  kill(pid, SIGKILL);
  for (int waited_ms = 0; waited_ms < 1000 && process_of(pid).state; waited_ms += 10) usleep(10000);
}

// Called when a send or a receive has failed. Returns whether to try it again.
static int keep_waiting(struct connection *server) {
  struct ucred peer;
  if (errno != EAGAIN) return errno == EINTR;
  if (getsockopt(server->socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) || peer.pid <= 1) return 0;
  struct process now = process_of(peer.pid);
  struct silence *silence = &server->silence;
  if (!silence->ms) silence->first_cpu_ticks = now.cpu_ticks;
  silence->ms += SOCKET_TIMEOUT_MS;
  silence->suspended_ms = now.state == 'T' || now.state == 't' ? silence->suspended_ms + SOCKET_TIMEOUT_MS : 0;
  if (!is_runnable(peer.pid)) silence->asleep_ms += SOCKET_TIMEOUT_MS;
  if (!server->accepted && (silence->suspended_ms >= SUSPENDED_MS || silence->asleep_ms >= ASLEEP_MS)) {
    // From here the server fails to send its first frame, and so drops the request.
    shutdown(server->socket, SHUT_RDWR);
    server->abandoned = 1;
    return 0;
  }
  // The server may yet write or remove this compile's outputs, so it must go on or die before the plain compiler runs.
  if (silence->suspended_ms >= SUSPENDED_MS) kill(peer.pid, SIGCONT);
  server->was_hung = silence->asleep_ms >= HUNG_ASLEEP_MS || silence->ms >= HUNG_MS || now.cpu_ticks >= silence->first_cpu_ticks + HUNG_CPU_TICKS;
  if (server->was_hung) kill_server(peer.pid);
  return !server->was_hung;
}

static int receive(struct connection *server, void *into, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t got = recv(server->socket, (char *)into + done, size - done, 0);
    if (got == 0 || (got < 0 && !keep_waiting(server))) return 0;
    if (got > 0) done += got, server->silence = (struct silence){0};
  }
  return 1;
}

static int send_request(struct connection *server, const char *command, int argc, char **argv) {
  char *request = NULL;
  size_t size = 0;
  struct winsize window = {0};
  mode_t mask = umask(0);
  umask(mask);
  int columns = ioctl(2, TIOCGWINSZ, &window) ? -1 : window.ws_col;
  FILE *out = open_memstream(&request, &size);
  if (!out) return 0;
  fprintf(out, "....%s%c%d%c%u%c%d%c%s%c%d%c", command, 0, getpid(), 0, mask, 0, columns, 0, cwd, 0, argc, 0);
  for (char **word = argv; *word; word++) fwrite(*word, 1, strlen(*word) + 1, out);
  for (char **word = environ; *word; word++) fwrite(*word, 1, strlen(*word) + 1, out);
  if (fclose(out)) return 0;
  uint32_t length = size - 4;
  memcpy(request, &length, 4);
  for (size_t done = 0; done < size;) {
    ssize_t sent = send(server->socket, request + done, size - done, MSG_NOSIGNAL);
    if (sent < 0 && !keep_waiting(server)) return 0;
    if (sent > 0) done += sent;
  }
  return 1;
}

// Prints nothing until the reply is whole, so a server that dies midway leaves no trace.
// Returns the type of the last frame: 0 if there was none.
static int relay_reply(struct connection *server) {
  struct frame streams[2] = {{0}}, last;
  for (char head[5]; receive(server, head, sizeof head);) {
    char type = *head;
    memcpy(&last.length, head + 1, 4);
    if (!(last.bytes = calloc(1, last.length + 1UL)) || !receive(server, last.bytes, last.length)) break;
    if (type == ALIVE) server->accepted = 1;
    else if (type == STDOUT || type == STDERR) streams[type == STDERR] = last;
    else {
      if (streams[0].length) fwrite(streams[0].bytes, 1, streams[0].length, stdout);
      fflush(stdout);
      if (streams[1].length) fwrite(streams[1].bytes, 1, streams[1].length, stderr);
      server->last = last;
      return type;
    }
  }
  return 0;
}

// Returns once the server has finished its uploads and exited.
static void stop_server(void) {
  struct connection server = {.socket = connect_to_server(), .accepted = 1};
  char ignored;
  if (server.socket < 0) return;
  if (send_request(&server, "stop", 0, (char *[]){NULL})) while (receive(&server, &ignored, 1)) {}
  close(server.socket);
}

// Takes on the environment in a PLAIN frame, and returns its arguments.
static char **rewritten_command(struct frame command) {
  char **words = calloc(command.length + 2, sizeof *words), *word = command.bytes;
  int argc = atoi(word), count = 0;
  if (!words) return NULL;
  while ((word += strlen(word) + 1) < command.bytes + command.length) {
    words[count++] = word;
    if (count == argc) count++;
  }
  environ = words + argc + 1;
  return words;
}

static int is_on(const char *name) {
  const char *value = variable(name);
  return value && (!strcmp(value, "1") || !strcasecmp(value, "true") || !strcasecmp(value, "on") || !strcasecmp(value, "yes"));
}

static int compile(const struct installation *kiln, int argc, char **argv) {
  // The server rewrites the command for relative paths, even if it is not to be cached.
  int disabled = is_on("KILN_DISABLE") && !is_on("KILN_RELATIVE_PATHS");
  if (disabled || !getcwd(cwd, sizeof cwd) || find_addresses(kiln->build_id, cwd)) run_plain(argv);
  struct connection server = {0};
  int ending = 0, started = 0;
  // A server that dies is restarted even after the last attempt, because the new one removes its temporary files.
  // One that is dying may still take a connection, so only an accepted request is an attempt.
  for (int attempts = 0, connections = 0;; attempts += server.accepted, connections++) {
    int was_hung = server.was_hung;
    server = (struct connection){.socket = connect_to_server()};
    if (server.socket < 0) started |= (server.socket = start_server(kiln, argv, 0)) >= 0;
    if (server.socket < 0 || attempts == ATTEMPTS || connections == CONNECTIONS || was_hung) break;
    ending = send_request(&server, "compile", argc, argv) ? relay_reply(&server) : 0;
    close(server.socket);
    if (ending == EXIT || ending == PLAIN || server.abandoned) break;
  }
  if (started && !server.abandoned && is_alone_in_namespaces()) stop_server();
  if (ending == EXIT) return (unsigned char)*server.last.bytes;
  char **rewritten = ending == PLAIN && server.last.length ? rewritten_command(server.last) : NULL;
  run_plain(rewritten ? rewritten : argv);
}

int main(int argc, char **argv) {
  if (argc < 5) return 125;
  const struct installation kiln = {argv[1], argv[2], argv[3]};
  if (!strcmp(argv[4], "compile")) return argc > 5 ? compile(&kiln, argc - 5, argv + 5) : 125;
  const char *obstacle = find_addresses(kiln.build_id, getcwd(cwd, sizeof cwd) ? cwd : "/");
  if (!strcmp(argv[4], "addresses")) return printf("%s%c%s%c", normal, 0, own, 0) < 0;
  if (obstacle) fputs(obstacle, stderr);
  return obstacle || start_server(&kiln, NULL, argc > 5) < 0 || fputs(reached, stdout) < 0;
}
