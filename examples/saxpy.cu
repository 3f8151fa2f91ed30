// y = a x + y. It is limited by memory bandwidth and needs few registers, so no setting helps.
//
// Usage: saxpy [elements] [steps]

#include "common.cuh"

__global__ void saxpy(float a, const float *x, float *y, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = a * x[i] + y[i];
}

int main(int argc, char **argv) {
    const int n = argument(argc, argv, 1, 1 << 25), steps = argument(argc, argv, 2, 50);
    std::vector<float> values(n);
    for (int i = 0; i < n; ++i) values[i] = 1 + i % 1009 * 1e-3f;
    float *x = to_device(values), *y = to_device(values);

    time_steps("saxpy", steps, [&] { saxpy<<<(n + 255) / 256, 256>>>(0.5f, x, y, n); });
    print_checksum(y, n);
}
