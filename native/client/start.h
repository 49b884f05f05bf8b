// Starts a server, or waits for the one that another client is starting.
//
// The start lock is a symbolic link, SOCKET.starting, whose target is the starting server's process id and start time.
// The server removes it once it listens. The lock keeps a parallel build from starting Node many times, and tells
// waiting clients which process to watch.
#pragma once

// `node` is a path, or a name to find on PATH. `dist` is the folder of server.js.
struct installation { const char *build_id, *node, *dist; };

// Returns a connection, or -1. `command` is the compile that waits, if one does. A start that seems to hang is given
// up, unless the caller `is_patient`.
int start_server(const struct installation *kiln, char **command, int is_patient);
