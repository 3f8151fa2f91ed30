// Another build gives the kernel one more pointer, into the buffer that it reads.
#include "common.h"
#ifdef ECHO
#define WITH_ECHO(...) __VA_ARGS__,
#else
#define WITH_ECHO(...)
#endif
__global__ void relax(float *to, const float *from, WITH_ECHO(float *echo) int n) {
    const int j = blockIdx.x * blockDim.x + threadIdx.x;
    for (int r = 0; r < n / 8; ++r) {
        to[r * n + j] = from[r * n + j] + 1;
#ifdef ECHO
        echo[r * n + j] = to[r * n + j];
#endif
    }
}
int main() {
    const int n = 4096, rows = n / 8;
    auto grid = filled<float>((rows + 1) * n), other = filled<float>(rows * n);
    auto launch = [&] { relax<<<n / 128, 128>>>(other, grid, WITH_ECHO(grid + n) n); };
    launch(), hash(other, rows * n);
    timed(launch);
}
