#include "checksum.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { LANES = 4 };

// A bijection of `state` for a fixed `word`, and of `word` for a fixed `state`, so one changed word
// always changes the sum.
static inline uint64_t stir(uint64_t state, uint64_t word) {
  state = (state ^ word) * 0x9e3779b97f4a7c15u;
  state = (state ^ state >> 32) * 0xd1342543de82ef95u;
  return state ^ state >> 29;
}

void checksum(const char *path, char *text) {
  static uint64_t words[1 << 14];
  uint64_t a = 1, b = 2, c = 3, d = 4, size = 0;
  FILE *file = fopen(path, "re");
  *text = 0;
  if (!file) return;
  for (size_t got; (got = fread(words, 1, sizeof words, file)) > 0; size += got) {
    memset((char *)words + got, 0, sizeof words - got);
    for (size_t at = 0; at * 8 < got; at += LANES) {
      a = stir(a, words[at]), b = stir(b, words[at + 1]), c = stir(c, words[at + 2]), d = stir(d, words[at + 3]);
    }
  }
  if (!ferror(file)) sprintf(text, "%lu-%lx-%lx-%lx-%lx", size, a, b, c, d);
  fclose(file);
}
