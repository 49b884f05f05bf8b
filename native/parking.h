// How a parked process (stops.c) talks to tracers (adopt.c) and to src/engine/parking/process.ts.
//
// A library stops the process before it reads its text past an offset, or before it opens an input that is not yet in its
// private folder. The process then writes its token to standard output, standard error and the report, and awaits a signal:
//
//   SIGUSR1   go on to the end
//   SIGUSR2   stay parked, and fork for each request on the socket
//
// A request comes from a fresh tracer, with the standard output, standard error and private folder for the child. The
// child answers with its process id, and goes on when that tracer has seized it. From then on it needs nothing of its parent.
//
// Half of the token names the socket, which any process can see. The other half is a secret of the server's processes.
// Each side also requires that the other has its user id.
#pragma once
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

// "OFFSET TOKEN TEXT_PATH", and on a second line the path of an output that the tool opens before it stops.
#define PARKING_VARIABLE "KILN_PARK_AT"
// For a tracer that is to adopt a child: "PID TOKEN" of the parent, and the child's own token if it is to stop again.
#define PARENT_VARIABLE "KILN_PARKED_PARENT"
#define PRIVATE_FOLDER "/proc/self/fd/200/"
// Pairs of a placeholder and the value that a child has in its place, of one length. Each ends with a NUL.
#define SUBSTITUTIONS_FILE PRIVATE_FOLDER "kiln-substitutions"

// The library sends its tracer a message by asking about one of these paths.
// The first is followed by the kind of stop, CPU milliseconds, peak kilobytes and the token.
#define STOP_MESSAGE PRIVATE_FOLDER "kiln-stop:"
#define STAY_MESSAGE PRIVATE_FOLDER "kiln-stay"

// The wait status that the report gives for each kind of stop.
enum { AT_OFFSET = 0, AT_INPUT = 1 << 8 };
enum { PRIVATE_FD = 200, TOKEN_LENGTH = 64, PASSED_FILES = 3 };

struct fork_request {
  char token[TOKEN_LENGTH + 1], childs_token[TOKEN_LENGTH + 1];
  // The request is refused unless this process has the limits and priorities that the parent started with.
  pid_t caller;
};

union passed_files {
  struct cmsghdr header;
  char bytes[CMSG_SPACE(PASSED_FILES * sizeof(int))];
};

// The name is abstract, so it ends with the process.
static inline struct sockaddr_un socket_of(const char *token) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  sprintf(address.sun_path + 1, "kiln-parked-%.*s", TOKEN_LENGTH / 2, token);
  return address;
}

// The process at the other end, or 0 if that is another user's. Neither side waits long for the other after this.
static inline pid_t trusted_peer(int connection) {
  struct ucred peer;
  socklen_t size = sizeof peer;
  struct timeval patience = {.tv_sec = 20};
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) || peer.uid != geteuid()) return 0;
  return setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) ? 0 : peer.pid;
}
