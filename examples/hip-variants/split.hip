// Squares numbers, a share on each card. Data passes through the host, so the cards need no peer access.
#include <hip/hip_runtime.h>
#include <stdio.h>

constexpr int SHARE = 256;

__global__ void square(int* out, int first) {
  const int number = first + threadIdx.x;
  out[threadIdx.x] = number * number;
}

int main() {
  static int squares[CARDS * SHARE];
  for (int card = 0; card < CARDS; card++) {
    int* share;
    if (hipSetDevice(card) != hipSuccess || hipMalloc(&share, SHARE * sizeof(int)) != hipSuccess) {
      fprintf(stderr, "this build needs %d cards\n", CARDS);
      return 2;
    }
    square<<<1, SHARE>>>(share, card * SHARE);
    if (hipMemcpy(squares + card * SHARE, share, SHARE * sizeof(int), hipMemcpyDeviceToHost) != hipSuccess) return 1;
  }
  printf("the last square is %d\n", squares[CARDS * SHARE - 1]);
}
