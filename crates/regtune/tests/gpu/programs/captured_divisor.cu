// Preparing the divisor names it first, which changes the order of the lambda's captures.
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

template <class Body> __global__ void for_each(int n, Body body) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) body(i);
}

void damp(double *values, int n, int rounds, double decay) {
    for_each<<<(n + 255) / 256, 256>>>(n, [=] __device__(int cell) {
        double x = values[cell];
        for (int k = 0; k < rounds; ++k) x = (x + 1) / decay;
        values[cell] = x;
    });
}

int main(int argc, char **argv) {
    const int n = (argc > 1 ? atoi(argv[1]) : 1 << 23) / 8;
    std::vector<double> host(n);
    std::iota(host.begin(), host.end(), 1);
    double *values;
    cudaMalloc(&values, 8 * n);
    cudaMemcpy(values, host.data(), 8 * n, cudaMemcpyHostToDevice);
    for (int step = 0; step < 10; ++step) damp(values, n, 200, 1.001);
    cudaMemcpy(host.data(), values, 8 * n, cudaMemcpyDeviceToHost);
    printf("checksum %a\n", std::accumulate(host.begin(), host.end(), 0.0));
}
