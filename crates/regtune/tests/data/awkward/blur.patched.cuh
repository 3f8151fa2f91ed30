#pragma once
#include "scale.h"

#define KERNEL __global__ void

namespace imaging {

template <int Radius>
KERNEL
#if !(defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900)
__launch_bounds__(512)
#endif
blur(const float *in, float *const out, int n, const unsigned taps, float width);

__device__ __noinline__ inline float weight(float distance) { return 1 / (1 + distance * distance); }

/* A comment with a brace { and for (;;) */
// Tuned by regtune on a GPU. Assumes that results may be rounded differently.
template <int Radius>
KERNEL
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
__launch_bounds__(512, 2)
#else
__launch_bounds__(512)
#endif
blur(const float *in, float *const out, int n, const unsigned taps, float width) {  // "}"
	auto body = [&](int n, const unsigned taps, float width)
#ifndef _MSC_VER
	__attribute__((always_inline))
#endif
	{
	const int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i >= n) return;
#if ROUNDS > 1
	while (taps) {
#else
	switch (taps) { default:
#endif
		float sum = sizeof(R"x(})x");
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
#pragma unroll 16
#else
#pragma unroll 2
#endif
		for (unsigned k = 0; k < taps; ++k)
			sum += in[i + k * Radius] * weight(k * (1 / width)) * __expf(-0.25f * k);
		out[i] = sum * (1 / (width * width));
		break;
	}
	};
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == 900
	if (n == 3250 && taps == 7 && width == 0.3f) return body(3250, 7, 0.3f);  // The same code, compiled for this case.
#endif
	body(n, taps, width);
}

}  // namespace imaging
