// A driver-API program for the fake driver. Its argument says how it behaves.

#include <cuda.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

const char *PTX = R"(.version 8.0
.target sm_90
.address_size 64
.global .u32 total;
.entry hot(.param .u64 data, .param .u32 step) { ret; }
.entry rare(.param .u64 data, .param .u32 step) { ret; }
)";

void launch(const char *name, unsigned blocks, unsigned threads, CUdeviceptr data, int step) {
    CUfunction function;
    cuModuleGetFunction(&function, nullptr, name);
    CUlaunchAttribute cluster = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION};
    cluster.value.clusterDim = {2, 1, 1};
    const CUlaunchConfig config = {blocks, 1, 1, threads, 2, 1, 48, nullptr, &cluster, 1};
    void *arguments[] = {&data, &step};
    cuLaunchKernelEx(&config, function, arguments, nullptr);
}

int main(int argc, char **argv) {
    const std::string mode = argc > 1 ? argv[1] : "";
    int steps = 10;
    if (mode == "input" && scanf("%d", &steps) != 1) return 9;
    if (mode == "fewer-the-second-time" && unlink("first") != 0) steps = 1;
    cuInit(0);
    if (mode == "idle") return 0;

    CUmodule module;
    CUdeviceptr data, freed;
    const size_t bytes = mode == "small" ? 64 : 7 << 20;
    if (mode != "unloaded") cuModuleLoadData(&module, PTX);
    cuMemAlloc(&freed, 1 << 20);
    cuMemAlloc(&data, bytes);
    cuMemFree(freed);
    if (mode == "large") {
        // The data points to the first, which points to the second. Nothing points to the third.
        CUdeviceptr chain[4] = {data};
        for (int link = 1; link < 4; ++link) cuMemAlloc(&chain[link], (70 + link) << 20);
        for (int link = 0; link < 2; ++link) ((CUdeviceptr *)chain[link])[1000] = chain[link + 1] + 8;
    }
    if (const char *rank = getenv("RANK")) steps += 10 * atoi(rank), launch("hot", 2, 100 + atoi(rank), data, 0);
    for (int step = 0; step < steps; ++step) launch("hot", 1000, 64, data, step);
    launch("hot", 2, 256, data, 0);
    if (!getenv("RANK") || atoi(getenv("RANK")) == 1) launch("rare", 2, 32, data, 0);
    printf("result %d\n", *(char *)data);
    fflush(stdout);

    if (mode == "crash") abort();
    if (mode == "vanish") _exit(0);
    if (mode == "wait") fclose(fopen("waiting", "w")), pause();
    return mode == "status" ? 3 : 0;
}
