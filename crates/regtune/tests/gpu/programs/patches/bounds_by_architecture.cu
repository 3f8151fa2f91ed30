// Built for an older architecture, the kernel has bounds, and still runs on this GPU.
#include "common.h"
#if __CUDA_ARCH__ == 750
#define BOUNDS __launch_bounds__(32)
#else
#define BOUNDS
#endif
__global__ void BOUNDS add(float *data, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) data[i] += 1;
}
int main() {
    const int n = 1 << 22;
    auto data = filled<float>(n);
    timed([&] { add<<<n / 32, 32>>>(data, n); });
    hash(data, n);
}
