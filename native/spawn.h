// Starts tracers for a worker. Node would have to fork its whole heap for each; this process is small.
//
// Requests come on standard input: a 32-bit length, then NUL-terminated fields: ID, CWD, the number of
// arguments, the arguments, and the variables. Standard output gets frames: three 32-bit numbers (ID, kind and
// length) and that many bytes. The kinds are those below, and 1 to 3 for what the tracer wrote to that descriptor.
#pragma once

// Exits when its input ends, and the tracers die with it.
_Noreturn void serve(int (*trace)(int, char **));
