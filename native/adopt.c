#include "adopt.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>

#include "parking.h"
#include "tracer.h"

static int ask_for_child(int connection, struct fork_request *request, int terminal) {
  int files[PASSED_FILES] = {STDOUT_FILENO, terminal >= 0 ? terminal : STDERR_FILENO, FOLDER_FD};
  union passed_files passed = {.header = {.cmsg_len = CMSG_LEN(sizeof files), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
  memcpy(CMSG_DATA(&passed.header), files, sizeof files);
  struct iovec body = {request, sizeof *request};
  struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof passed};
  return sendmsg(connection, &message, MSG_NOSIGNAL) > 0;
}

pid_t adopt_child(const char *parent, pid_t caller, int terminal) {
  struct fork_request request = {.caller = caller};
  pid_t parents_pid = -1, child;
  sscanf(parent, "%d %64s %64s", &parents_pid, request.token, request.childs_token);
  struct sockaddr_un address = socket_of(request.token);
  int connection = socket(AF_UNIX, SOCK_SEQPACKET, 0);
  // Once the parent has ended, any process can take its socket's name.
  if (connect(connection, (struct sockaddr *)&address, sizeof address) || trusted_peer(connection) != parents_pid ||
      !ask_for_child(connection, &request, terminal) || recv(connection, &child, sizeof child, 0) != sizeof child ||
      ptrace(PTRACE_SEIZE, child, 0, TRACE_OPTIONS) || send(connection, "", 1, MSG_NOSIGNAL) != 1)
    _exit(finish(125 << 8, &(struct rusage){0}));
  close(connection);
  field("F"); number(parents_pid); number(child);
  fflush(report);
  return child;
}

void follow_parking(const char *path) {
  char token[TOKEN_LENGTH + 1];
  int kind;
  long program_ms, peak_kb;
  // A parent's children are left for their own tracers.
  if (!strcmp(path, STAY_MESSAGE)) ptrace(PTRACE_SETOPTIONS, program_pid, 0, TRACE_OPTIONS & ~PTRACE_O_TRACEFORK);
  else if (sscanf(path, STOP_MESSAGE "%d %ld %ld %64s", &kind, &program_ms, &peak_kb, token) == 4) {
    report_end(kind, program_ms, peak_kb);
    fputs(token, report);
    fflush(report);
    forget_reported_paths();
  } else { field("P"); field(path); }
}
