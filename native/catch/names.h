// What a program is, as far as its base name tells.
#pragma once

// src/compile/choose.ts has a driver for each of these. A wrapper of any other name runs as it is, and the compiler
// that it starts is caught.
int is_compiler(const char *name);
int is_kiln(const char *name);
int is_other_cache(const char *name);
// Whether Kiln takes the place of another cache in front of this program. The other cache keeps the rest, such as rustc.
int is_cached_by_kiln(const char *name);
// Whether a program's job is to start others, of which some may be compilers.
int runs_builds(const char *name);
