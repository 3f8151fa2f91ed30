// What the two sets of kernels of limits.py share.

#pragma once

#include "common.cuh"

constexpr int M = 1 << 20;

__device__ inline unsigned scrambled(unsigned value) {
    value *= 0x9e3779b1;
    return (value ^ value >> 15) * 0x85ebca6b;
}

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Its time is what limits.py takes a launch to cost.
extern "C" __global__ void set_up_nothing() {}

// The values repeat, so that a capture is small.
template <class T> __global__ void set_up_values(T *values) { values[thread_index()] = T(1 + thread_index() % 1024 * 0.001); }

// Frees itself, so that each kernel has new memory.
template <class T> struct Array {
    T *data;
    explicit Array(size_t count) {
        count = (count + 255) / 256 * 256;
        check(cudaMalloc(&data, count * sizeof(T)));
        set_up_values<<<count / 256, 256>>>(data);
    }
    Array(const Array &) = delete;
    ~Array() { check(cudaFree(data)); }
    operator T *() const { return data; }
};

using Floats = Array<float>;
using Doubles = Array<double>;
using Words = Array<unsigned>;

#define KERNEL extern "C" __global__ void
