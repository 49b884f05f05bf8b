// A checksum that shows whether a worker's copy of a tool is the user's. It runs before every step, so it must be fast.
// It guards against the wrong version, not against a malicious worker, which no digest could.
#pragma once

enum { CHECKSUM_ROOM = 96 };

// Empty when the file cannot be read.
void checksum(const char *path, char *text);
