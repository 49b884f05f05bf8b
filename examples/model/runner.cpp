// Runs the model, and compares its answers with those that the generator worked out.
#include <math.h>
#include <stdio.h>

#include "expected.h"
#include "model.h"

int main() {
  constexpr int count = sizeof EXPECTED / sizeof(float);
  float output[count];
  if (const char* error = run_model(INPUT, output)) {
    fprintf(stderr, "cannot run the model: %s\n", error);
    return 2;
  }
  int right = 0;
  for (int i = 0; i < count; i++) right += fabsf(output[i] - EXPECTED[i]) < 1e-3f;
  printf("%d of %d answers are right\n", right, count);
  return right == count ? 0 : 1;
}
