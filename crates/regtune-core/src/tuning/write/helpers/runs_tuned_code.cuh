// Whether this GPU runs the kernel as compiled for `target`, and can launch it with this block.
template <class Kernel> bool runs_tuned_code(Kernel *kernel, int target, dim3 block) {
#ifdef __CUDACC__
    cudaFuncAttributes code;
    if (cudaFuncGetAttributes(&code, kernel) == cudaSuccess)
        return code.ptxVersion == target && block.x * block.y * block.z <= unsigned(code.maxThreadsPerBlock);
#endif
    return false;
}
