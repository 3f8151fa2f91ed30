// Launches two instances, one of them as the body of an `if`.
#include "blur.cuh"
#ifdef NEVER
#include <missing.h>
#endif
#include "regtune_helpers.cuh"

void run(const float *in, float *out, int n, bool wide) {
  if (wide) {
    if (regtune::runs_tuned_code(imaging::blur<2>, 90, 100)) cudaFuncSetAttribute(imaging::blur<2>, cudaFuncAttributePreferredSharedMemoryCarveout, 0);
    const auto blur_launch = regtune::regroup(imaging::blur<2>, 90, (n + 99) / 100, 100, /*from*/ 100, /*to*/ 128, n);
    imaging::blur<2><<<blur_launch.grid, blur_launch.block>>>(in, out, n, 7, 0.3f);
  }
  else {
    if (regtune::runs_tuned_code(::imaging::blur<1>, 90, 100)) cudaFuncSetAttribute(::imaging::blur<1>, cudaFuncAttributePreferredSharedMemoryCarveout, 0);
    const auto blur_launch_2 = regtune::regroup(::imaging::blur<1>, 90, dim3((n + 99) / 100, 1), 100, /*from*/ 100, /*to*/ 128, n - 1);
    ::imaging::blur<1><<<blur_launch_2.grid, blur_launch_2.block, 0, cudaStreamPerThread>>>(in, out, n - 1, 7, 0.3f);
  }
}
