// Both arguments are only read, unless the build clears what it has read. The second mode passes one buffer for both.
#include "common.h"
#ifndef CLEARS
#define CLEARS 0
#endif
__global__ void gather(float *out, float *first, float *second, int rows, int n) {
    const int j = blockIdx.x * blockDim.x + threadIdx.x;
    for (int r = 0; r < rows; ++r) {
        out[r * n + j] = first[r * n + j] + second[r * n + j];
        if (CLEARS) first[(r + 1) * n + j] = 0;
    }
}
int main(int argc, char **) {
    const int n = 4096, rows = 512;
    auto out = filled<float>(rows * n), a = filled<float>((rows + 1) * n), b = filled<float>((rows + 1) * n);
    auto launch = [&] { gather<<<n / 128, 128>>>(out, a, argc > 1 ? a : b, rows, n); };
    launch(), hash(out, rows * n);
    timed(launch);
}
