// Stands in for a Python program. Built as a library, it launches kernels. Built with PROGRAM, it takes
// groups of four arguments: the library to launch through, a file of code, a kernel, and its blocks.

#include <cuda.h>
#include <dlfcn.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#ifdef SHIPS_KERNELS
__attribute__((section(".nv_fatbin"), used)) static const char kernels[8] = {1};
#endif

extern "C" void launch(const char *file, const char *name, unsigned blocks) {
    std::stringstream code;
    code << std::ifstream(file).rdbuf();
    CUmodule module;
    CUfunction function;
    CUdeviceptr data;
    int step = 0;
    cuModuleLoadData(&module, code.str().c_str());
    cuModuleGetFunction(&function, module, name);
    cuMemAlloc(&data, 64);
    const CUlaunchConfig config = {blocks, 1, 1, 128, 1, 1};
    void *arguments[] = {&data, &step};
    for (; step < 5; ++step) cuLaunchKernelEx(&config, function, arguments, nullptr);
}

#ifdef PROGRAM
int main(int argc, char **argv) {
    cuInit(0);
    for (int at = 1; at + 3 < argc; at += 4) {
        const auto through = (decltype(&launch))dlsym(dlopen(argv[at], RTLD_NOW), "launch");
        through(argv[at + 1], argv[at + 2], atoi(argv[at + 3]));
    }
}
#endif
