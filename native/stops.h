// What the libraries that park a tool share: where to stop, and the stop itself. See parking.h.
#pragma once
#include "parking.h"

#pragma GCC visibility push(hidden)
extern char text_path[], output_path[];
extern long long offset;
extern int may_stop;

// Returns in this process if it is to go on, and else in each child. If anything goes wrong it exits, and the step runs afresh.
void stop(int kind);
#pragma GCC visibility pop
