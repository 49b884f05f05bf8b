// The STATE of a regular file in a tracer's report. Its ctime shows every later change once the clock has moved past it.
#pragma once
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

enum { STATE_SIZE = 96 };

static inline struct timespec coarse_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now;
}

// `now` must have been read before `s`. A time far ahead comes from another machine's clock.
static inline int is_settled(const struct stat *s, struct timespec now) {
  long long age = (now.tv_sec - s->st_ctim.tv_sec) * 1000000000LL + now.tv_nsec - s->st_ctim.tv_nsec;
  return age > 0 || age < -20000000;
}

static inline void print_state(const struct stat *s, char state[STATE_SIZE]) {
  sprintf(state, "%llu %lld %lld %ld", (unsigned long long)s->st_ino, (long long)s->st_size, (long long)s->st_ctim.tv_sec,
          s->st_ctim.tv_nsec);
}
