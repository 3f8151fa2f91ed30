// Launches two instances, one of them as the body of an `if`.
#include "blur.cuh"
#ifdef NEVER
#include <missing.h>
#endif

// HELPERS

void run(const float *in, float *out, int n, bool wide) {
  if (wide)
    {
      dim3 tuned_grid = (n + 99) / 100, tuned_block = 100;
      if (runs_tuned_code(imaging::blur<2>, 90, dim3(128))) {
        regroup_threads(tuned_grid, tuned_block, dim3(100), dim3(128), n);
        cudaFuncSetAttribute(imaging::blur<2>, cudaFuncAttributePreferredSharedMemoryCarveout, 0);
      }
      imaging::blur<2><<<tuned_grid, tuned_block>>>(in, out, n, 7, 0.3f);
    }
  else
    {
      dim3 tuned_grid = dim3((n + 99) / 100, 1), tuned_block = 100;
      if (runs_tuned_code(::imaging::blur<1>, 90, dim3(128))) {
        regroup_threads(tuned_grid, tuned_block, dim3(100), dim3(128), n - 1);
        cudaFuncSetAttribute(::imaging::blur<1>, cudaFuncAttributePreferredSharedMemoryCarveout, 0);
      }
      ::imaging::blur<1><<<tuned_grid, tuned_block, 0, cudaStreamPerThread>>>(in, out, n - 1, 7, 0.3f);
    }
}
