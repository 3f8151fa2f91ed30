#pragma once
#include "scale.h"

#define KERNEL __global__ void

namespace imaging {

template <int Radius>
KERNEL __launch_bounds__(512) blur(const float *in, float *const out, int n, const unsigned taps, float width);

__device__ __noinline__ inline float weight(float distance) { return 1 / (1 + distance * distance); }

/* A comment with a brace { and for (;;) */
template <int Radius>
KERNEL __launch_bounds__(512)
blur(const float *in, float *const out, int n, const unsigned taps, float width) {  // "}"
	const int i = blockIdx.x * blockDim.x + threadIdx.x;
	if (i >= n) return;
#if ROUNDS > 1
	while (taps) {
#else
	switch (taps) { default:
#endif
		float sum = sizeof(R"x(})x");
#pragma unroll 2
		for (unsigned k = 0; k < taps; ++k)
			sum += in[i + k * Radius] * weight(k / width) * expf(-0.25 * k);
		out[i] = sum / (width * width);
		break;
	}
}

}  // namespace imaging
