// Lambdas under one launcher, whose block of one warp suits only some of them.
#include <cstdio>
#include <cstdlib>
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/transform.h>

template <class Body> __global__ void for_each_kernel(int n, Body body) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) body(i);
}

template <class Body> void for_each(int n, Body body) {
    for_each_kernel<<<(n + 31) / 32, 32>>>(n, body);
}

void scale(unsigned *out, const unsigned *in, int n) {
    for_each(n, [=] __device__(int i) { out[i] = 3 * in[i] + 1; });
}

void gather(unsigned *out, const unsigned *in, int rows, int length) {
    for_each(rows, [=] __device__(int row) {
        unsigned sum = 0;
#pragma unroll 1
        for (int k = 0; k < length; ++k) sum += in[k * rows + row];
        out[row] += sum;
    });
}

void touch(unsigned *out) {
    for_each(7, [=] __device__(int i) { out[i] += i; });
}

void blend(thrust::device_vector<unsigned> &out, const unsigned *in, int length) {
    thrust::transform(out.begin(), out.begin() + 1024, out.begin(), [=] __device__(unsigned own) {
        unsigned sum = 0;
#pragma unroll 1
        for (int k = 0; k < length; ++k) sum += in[k * 1024 + own % 1024];
        return own + sum;
    });
}

int main(int argc, char **argv) {
    const int n = argc > 1 ? atoi(argv[1]) : 1 << 23;
    thrust::device_vector<unsigned> in(n), out(n);
    thrust::sequence(in.begin(), in.end());
    for (int step = 0; step < 10; ++step) {
        scale(out.data().get(), in.data().get(), n);
        gather(out.data().get(), in.data().get(), 1024, n / 8192);
        blend(out, in.data().get(), n / 8192);
        touch(out.data().get());
    }
    printf("checksum %u\n", thrust::reduce(out.begin(), out.end()));
}
