// The one launch is always reached. In the second mode its caller passes two parts of one buffer.
#include "common.h"
__global__ void relax(float *to, const float *from, int rows, int n) {
    const int j = blockIdx.x * blockDim.x + threadIdx.x;
    if (j >= n) return;
    for (int r = 0; r < rows; ++r) to[r * n + j] = from[r * n + j] + 1;
}
void relax_rows(float *to, const float *from, int rows, int n) {
    relax<<<(n + 127) / 128, 128>>>(to, from, rows, n);
}
int main(int argc, char **) {
    const int n = 4096, rows = 512;
    auto grid = filled<float>((rows + 1) * n), other = filled<float>((rows + 1) * n);
    timed([&] { relax_rows(argc > 1 ? grid + n : other, grid, rows, n); });
    hash(grid, rows * n), hash(other, rows * n);
}
