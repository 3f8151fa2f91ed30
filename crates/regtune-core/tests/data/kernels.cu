// The source of the binaries in this folder. `build` makes them.

__constant__ float weights[10];

template <int N> __device__ float mix(const float *in) {
  float live[N], sum = 0;
#pragma unroll
  for (int i = 0; i < N; i++) live[i] = in[threadIdx.x + i * 1024];
#pragma unroll 1
  for (int round = 0; round < (int)in[0]; round++) {
#pragma unroll
    for (int i = 0; i < N; i++) live[i] = live[i] * live[(i + 7) % N] + 1;
  }
#pragma unroll
  for (int i = 0; i < N; i++) sum += live[i];
  return sum;
}

#if defined(CALLEE)
__device__ float hungry(const float *in) { return mix<40>(in); }
#elif defined(CALLER)
__device__ float hungry(const float *in);
extern "C" __global__ void __launch_bounds__(1024, 2) caller(float *out) { *out = hungry(out); }
#else
extern "C" __global__ void __launch_bounds__(1024, 2) spiller(float *out) { *out = mix<32>(out); }

extern "C" __global__ void tiled(float *out) {
  __shared__ float tile[1000];
  tile[threadIdx.x] = weights[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[5];
}
#endif
