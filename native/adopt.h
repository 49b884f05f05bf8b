// The tracer's side of parking.h.
#pragma once
#include <sys/types.h>

// Has the process that `parent` names (see PARENT_VARIABLE) fork, and seizes the child. The report starts with the
// child's F record. If no child comes, the tracer reports an end with 125, and exits.
pid_t adopt_child(const char *parent, pid_t caller, int terminal);
// For `on_private_path`.
void follow_parking(const char *path);
