// Tells a sandbox made for one compile, where a server costs more than it saves, from a lasting container.
// docs/server.md states the rule, and src/server/sandbox.ts has the server's half.
#pragma once

int is_alone_in_namespaces(void);
// Whether a server started for this compile would serve no other, and take longer than a hit saves.
int is_single_use_sandbox(char **command);
