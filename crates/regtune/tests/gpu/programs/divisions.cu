// Divides random bits by prepared divisors and by plain ones.
#include "helpers.cuh"
#include <cstdio>

__managed__ unsigned long long wrong, tried;

__device__ unsigned long long next(unsigned long long &state) {
    state = (state ^ state >> 31) * 0x9e3779b97f4a7c15ull + 1;
    return state ^ state >> 29;
}
// Most are near 1, where the helper does not fall back on dividing.
__device__ float any_float(unsigned long long bits) { return __int_as_float(bits >> 62 ? bits & 0x87ffffff | 0x38000000 : bits); }
__device__ double any_double(unsigned long long bits) {
    return __longlong_as_double(bits & 3 ? bits & 0x80ffffffffffffff | 0x3f00000000000000 : bits);
}
template <class T> __device__ bool differ(T got, T wanted) {
    return got == wanted ? signbit(double(got)) != signbit(double(wanted)) : got == got || wanted == wanted;
}

__global__ void compare(int rounds) {
    unsigned long long state = blockIdx.x * blockDim.x + threadIdx.x + 99, count = 0;
    const int whole = int(next(state)) >> threadIdx.x % 32 | 1;
    const float single = any_float(next(state));
    const double twice = any_double(next(state));
    const auto by_whole = regtune::integer_divisor(whole);
    const auto by_single = regtune::float_divisor(single);
    const auto by_twice = regtune::float_divisor(twice);
    for (int round = 0; round < rounds; ++round) {
        const auto bits = next(state);
        count += differ(int(bits | 1) / by_whole, int(bits | 1) / whole) + differ(unsigned(bits) % by_whole, unsigned(bits) % whole);
        count += differ(any_float(bits) / by_single, any_float(bits) / single);
        count += differ(any_double(bits) / by_twice, any_double(bits) / twice);
    }
    atomicAdd(&wrong, count), atomicAdd(&tried, 4ull * rounds);
}

int main() {
    compare<<<4096, 256>>>(4096);
    cudaDeviceSynchronize();
    printf("%llu wrong of %llu\n", wrong, tried);
}
