#include "spawn.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "report.h"

enum { STARTED = 0, ENDED = 4, STREAMS = 3 };

// A job's streams, in order. A descriptor is -1 after its end.
static struct pollfd *polled;
static struct job { unsigned id; pid_t pid; } *jobs;
static int job_count;

static void transfer(int sends, void *data, size_t size) {
  for (ssize_t moved; size > 0; data = (char *)data + moved, size -= moved)
    if ((moved = sends ? write(1, data, size) : read(0, data, size)) <= 0) _exit(0);
}

static struct { unsigned id, kind, size; char data[1 << 16]; } frame;

static void send_frame(unsigned id, unsigned kind, unsigned size) {
  frame.id = id, frame.kind = kind, frame.size = size;
  transfer(1, &frame, sizeof frame - sizeof frame.data + size);
}

static void send_number(unsigned id, unsigned kind, int value) {
  memcpy(frame.data, &value, sizeof value);
  send_frame(id, kind, sizeof value);
}

static void become_tracer(char **fields, int pipes[STREAMS][2], int (*trace)(int, char **)) {
  int count = atoi(fields[2]);
  char **argv = calloc(count + 1, sizeof *argv);
  if (!argv || setsid() < 0) _exit(125);
  for (int at = 0; at < job_count * STREAMS; at++) close(polled[1 + at].fd);
  for (int at = 0; at < STREAMS; at++) close(pipes[at][0]);
  // `serve` keeps descriptor 3 in use, so no pipe is overwritten here.
  for (int at = 0; at < STREAMS; at++) if (dup2(pipes[at][1], 1 + at) < 0 || close(pipes[at][1])) _exit(125);
  close(0);
  if (open("/dev/null", O_RDONLY) != 0 || chdir(fields[1])) give_up(fields[1]);
  environ = fields + 3 + count;
  _exit(trace(count, memcpy(argv, fields + 3, count * sizeof *argv)));
}

static void start_job(int (*trace)(int, char **)) {
  unsigned size, count = 0;
  transfer(0, &size, sizeof size);
  char *text = malloc(size), **fields = calloc(size + 1, sizeof *fields);
  polled = realloc(polled, (1 + (job_count + 1) * STREAMS) * sizeof *polled);
  jobs = realloc(jobs, (job_count + 1) * sizeof *jobs);
  if (!text || !fields || !polled || !jobs) give_up("memory");
  transfer(0, text, size);
  for (char *field = text; field < text + size; field += strlen(field) + 1) fields[count++] = field;
  int pipes[STREAMS][2];
  for (int at = 0; at < STREAMS; at++) if (pipe(pipes[at])) give_up("pipe");
  struct job job = {strtoul(fields[0], NULL, 10), fork()};
  if (job.pid < 0) give_up("fork");
  if (job.pid == 0) become_tracer(fields, pipes, trace);
  for (int at = 0; at < STREAMS; at++) {
    close(pipes[at][1]);
    polled[1 + job_count * STREAMS + at] = (struct pollfd){.fd = pipes[at][0], .events = POLLIN};
  }
  jobs[job_count++] = job;
  send_number(job.id, STARTED, job.pid);
  free(text);
  free(fields);
}

enum { SHORT_READ = 256, REST_MS = 3 };
// While it is not 0, some streams are not being read.
static long resting_until;

static long now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Returns the time for which to poll.
static int end_rest_if_due(void) {
  long left = resting_until - now_ms();
  if (left > 0) return left;
  for (int at = 0; resting_until && at < job_count * STREAMS; at++) polled[1 + at].events = POLLIN;
  resting_until = 0;
  return -1;
}

// Returns whether the job goes on.
static int forward(struct job job, struct pollfd *streams) {
  int open_streams = 0, status;
  for (int at = 0; at < STREAMS; at++) {
    ssize_t got = streams[at].revents ? read(streams[at].fd, frame.data, sizeof frame.data) : -1;
    if (got > 0) send_frame(job.id, 1 + at, got);
    else if (streams[at].revents) close(streams[at].fd), streams[at].fd = -1;
    // clang writes its messages a few bytes at a time. The end of a resting stream still wakes `poll`.
    if (got > 0 && got < SHORT_READ) streams[at].events = 0, resting_until = resting_until ?: now_ms() + REST_MS;
    open_streams += streams[at].fd >= 0;
  }
  if (open_streams) return 1;
  if (waitpid(job.pid, &status, 0) < 0) give_up("wait");
  send_number(job.id, ENDED, status);
  return 0;
}

_Noreturn void serve(int (*trace)(int, char **)) {
  if (dup2(0, 3) < 0 || !(polled = malloc(sizeof *polled))) give_up("start");
  *polled = (struct pollfd){.fd = 0, .events = POLLIN};
  for (;;) {
    if (poll(polled, 1 + job_count * STREAMS, end_rest_if_due()) < 0) continue;
    for (int at = job_count - 1; at >= 0; at--) {
      struct pollfd *streams = polled + 1 + at * STREAMS;
      if (forward(jobs[at], streams)) continue;
      jobs[at] = jobs[--job_count];
      memmove(streams, polled + 1 + job_count * STREAMS, STREAMS * sizeof *polled);
    }
    if (polled->revents) start_job(trace);
  }
}
