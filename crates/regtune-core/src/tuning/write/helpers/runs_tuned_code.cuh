#if defined(__CUDACC__) && !defined(TUNED_CODE_HELPER)
#define TUNED_CODE_HELPER
// Whether this GPU runs the kernel as compiled for `target`, and can launch it with this block.
template <class Kernel> inline bool runs_tuned_code(Kernel *kernel, int target, dim3 block) {
    cudaFuncAttributes code;
    return cudaFuncGetAttributes(&code, kernel) == cudaSuccess && code.ptxVersion == target &&
           block.x * block.y * block.z <= unsigned(code.maxThreadsPerBlock);
}
#endif
