// Launches two instances, one of them as the body of an `if`.
#include "blur.cuh"
#ifdef NEVER
#include <missing.h>
#endif

void run(const float *in, float *out, int n, bool wide) {
  if (wide)
    imaging::blur<2><<<(n + 99) / 100, 100>>>(in, out, n, 7, 0.3f);
  else
    ::imaging::blur<1><<<dim3((n + 99) / 100, 1), 100, 0, cudaStreamPerThread>>>(in, out, n - 1, 7, 0.3f);
}
