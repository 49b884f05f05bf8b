// Strings and files for the catcher. It calls none of the C library's functions for these, because a sanitizer
// intercepts them and then reports the catcher's buffers as uninitialised. Nothing here allocates or takes a lock.
#pragma once
#include <linux/limits.h>
#include <stddef.h>

// A string under construction. One that has outgrown its buffer is empty, and stays so.
struct text { char *bytes; size_t size, length; };

// The length of `text` up to the first of the characters in `stops`.
size_t span(const char *text, const char *stops);
// Returns the rest of `text` if it starts with `prefix`, and otherwise NULL.
const char *after(const char *text, const char *prefix);
int equal(const char *one, const char *other);
const char *base_name(const char *path);
size_t count_of(char *const *words);
struct text text_in(char *buffer, size_t size);
void add_part(struct text *text, const char *part, size_t length);
void add(struct text *text, const char *part);
int is_allowed(const char *file, int mode);
int is_program(const char *file);
int is_same_file(const char *one, const char *other);
// Whether a regular file starts with `magic`, which has at most 7 characters.
int starts_with_magic(const char *file, const char *magic);
// Follows the links that `file` itself is, and returns the base name of their end, which it keeps in `into`.
const char *final_name(const char *file, char into[PATH_MAX]);
// Finds a program as execvp does, in the folders of `search_path`. It passes over any file that `skip` accepts.
const char *find_program(const char *name, const char *search_path, int (*skip)(const char *file), char into[PATH_MAX]);
// The value of a variable, or NULL.
const char *value_in(char *const *env, const char *name);
