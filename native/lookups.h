// gcc's preprocessor looks in thousands of places for headers, and a stop under the tracer costs ten times what a look-up does.
// So a preloaded library (lookups.c) makes the common look-ups with calls that do not stop, and lists them in its own memory.
// The tracer copies that list into the report whenever the process stops, which keeps the order. Every call that the
// library does not make stops as usual, so the report is the same with the library as without it.
#pragma once
#include <sys/stat.h>
#include <sys/types.h>

// The tracer's filter passes a call that has this for its folder's descriptor. The kernel ignores it if the path is absolute.
enum { LISTED_FD = -0x6b696c6e };

// The library asks about this path, followed by the address of its list, before it empties the list.
// Address 0 says that it lists no more. A process that ends without saying so has an incomplete report.
#define LIST_MESSAGE "/proc/self/fd/200/kiln-list:"

// The records are those of tracer.h.
struct lookups {
  size_t size;
  char records[1 << 16];
};

// For the library's realpath.
ssize_t listed_readlink(const char *path, char *into, size_t size);
