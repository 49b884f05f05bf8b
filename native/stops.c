#include "stops.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "rights.h"

enum { LISTENER_FD = 201 };
// Where a child has the files that come with its request.
static const int PLACES[PASSED_FILES] = {STDOUT_FILENO, STDERR_FILENO, PRIVATE_FD};

char text_path[PATH_MAX], output_path[PATH_MAX];
long long offset;
int may_stop;
static char token[TOKEN_LENGTH + 1];
static struct rights rights_at_start;

__attribute__((constructor)) static void configure(void) {
  const char *value = getenv(PARKING_VARIABLE);
  may_stop = value && sscanf(value, "%lld %64s %4095[^\n] %4095s", &offset, token, text_path, output_path) >= 3;
  unsetenv(PARKING_VARIABLE);
  // The front ends raise their own limits.
  read_rights(0, &rights_at_start);
}

static void report_stop(int kind) {
  struct rusage own;
  char message[256];
  getrusage(RUSAGE_SELF, &own);
  long cpu_ms = (own.ru_utime.tv_sec + own.ru_stime.tv_sec) * 1000 + (own.ru_utime.tv_usec + own.ru_stime.tv_usec) / 1000;
  sprintf(message, STOP_MESSAGE "%d %ld %ld %s", kind, cpu_ms, own.ru_maxrss, token);
  access(message, F_OK);
  if (write(1, token, TOKEN_LENGTH) < 0 || write(2, token, TOKEN_LENGTH) < 0) _exit(125);
}

static int may_command(const struct fork_request *request) {
  struct rights rights;
  return !memcmp(request->token, token, sizeof token) && read_rights(request->caller, &rights) &&
         !memcmp(&rights, &rights_at_start, sizeof rights);
}

// The child has its parent's seccomp filter, so until it has a tracer it must use no path, and must not call `write`.
static void await_tracer(int connection, pid_t tracer) {
  pid_t own = getpid();
  char go;
  // Yama lets only an ancestor trace a process, unless the process names another.
  prctl(PR_SET_PTRACER, tracer);
  if (setpgid(0, 0) || send(connection, &own, sizeof own, MSG_NOSIGNAL) < 0 || recv(connection, &go, 1, 0) != 1) _exit(125);
}

// Returns whether this process is the child that the connection asked for.
static int answer(int connection) {
  struct fork_request request;
  union passed_files passed;
  struct iovec body = {&request, sizeof request};
  struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof passed};
  pid_t tracer = trusted_peer(connection);
  ssize_t size = tracer ? recvmsg(connection, &message, 0) : -1;
  if (size < 0 || !CMSG_FIRSTHDR(&message)) return 0;
  int *files = (int *)CMSG_DATA(&passed.header), count = (passed.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
  int is_child = size == sizeof request && count == PASSED_FILES && may_command(&request) && fork() == 0;
  for (int at = 0; at < count; at++) {
    if (is_child && dup2(files[at], PLACES[at]) < 0) _exit(125);
    close(files[at]);
  }
  if (!is_child) return 0;
  close(LISTENER_FD);
  await_tracer(connection, tracer);
  memcpy(token, request.childs_token, TOKEN_LENGTH);
  return 1;
}

// Returns only in a child. Its tracer takes its exit status, so the kernel may reap it.
static void serve(void) {
  struct sigaction tools_own;
  sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_IGN}, &tools_own);
  access(STAY_MESSAGE, F_OK);
  for (int is_child = 0; !is_child;) {
    int connection = accept(LISTENER_FD, NULL, NULL);
    if (connection < 0 && errno != EINTR && errno != ECONNABORTED) _exit(125);
    is_child = connection >= 0 && answer(connection);
    close(connection);
  }
  sigaction(SIGCHLD, &tools_own, NULL);
}

// A process without a socket can still go on by itself. It exits if it is told to stay.
static void open_socket(void) {
  struct sockaddr_un address = socket_of(token);
  int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  if (!bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, SOMAXCONN)) dup2(listener, LISTENER_FD);
  close(listener);
}

void stop(int kind) {
  sigset_t verdicts, tools_own;
  int verdict;
  sigemptyset(&verdicts);
  sigaddset(&verdicts, SIGUSR1);
  sigaddset(&verdicts, SIGUSR2);
  sigprocmask(SIG_BLOCK, &verdicts, &tools_own);
  open_socket();
  report_stop(kind);
  if (sigwait(&verdicts, &verdict)) _exit(125);
  if (verdict == SIGUSR2) serve();
  else close(LISTENER_FD);
  may_stop = verdict == SIGUSR2 && *token;
  sigprocmask(SIG_SETMASK, &tools_own, NULL);
}
