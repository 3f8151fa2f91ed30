// A stand-in for libcuda and libcupti, built against NVIDIA's own headers so that every structure
// the capture library reads has its real layout. Its one kernel adds 1 to the first byte of the
// buffer in its first argument, and "takes" one microsecond for each block.

#include <cuda.h>
#include <cupti.h>
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <vector>

namespace {

CUpti_CallbackFunc subscriber;
std::vector<bool> enabled(CUPTI_DRIVER_TRACE_CBID_SIZE);
CUpti_BuffersCallbackRequestFunc request_buffer;
CUpti_BuffersCallbackCompleteFunc return_buffer;
using KernelRecord = CUpti_ActivityKernel9;
std::vector<KernelRecord> records;
uint32_t correlation;

template <class Work> CUresult traced(CUpti_CallbackId id, const void *parameters, Work work) {
    CUresult status = CUDA_SUCCESS;
    CUpti_CallbackData data = {CUPTI_API_ENTER, "", parameters, &status};
    data.correlationId = ++correlation;
    if (enabled[id]) subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    work(data.correlationId);
    data.callbackSite = CUPTI_API_EXIT;
    if (enabled[id]) subscriber(nullptr, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
    return status;
}

template <class T, class V> CUresult give(T *result, V value) { return *result = (T)value, CUDA_SUCCESS; }

// Function handles are the names' addresses, and there is one module.
const CUmodule the_module = (CUmodule)0x100;

}  // namespace

#define TRACED(name, ...) \
    name##_params parameters = {__VA_ARGS__}; \
    const CUpti_CallbackId id = CUPTI_DRIVER_TRACE_CBID_##name

CUresult cuInit(unsigned) {
    if (const char *path = getenv("CUDA_INJECTION64_PATH")) ((int (*)())dlsym(dlopen(path, RTLD_NOW), "InitializeInjection"))();
    return CUDA_SUCCESS;
}
CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    TRACED(cuModuleLoadData, module, image);
    return traced(id, &parameters, [&](uint32_t) { *module = the_module; });
}
CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
    TRACED(cuMemAlloc_v2, address, bytes);
    return traced(id, &parameters, [&](uint32_t) { *address = (CUdeviceptr)calloc(bytes, 1); });
}
CUresult cuMemFree(CUdeviceptr address) {
    TRACED(cuMemFree_v2, address);
    return traced(id, &parameters, [&](uint32_t) { free((void *)address); });
}
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
    TRACED(cuLaunchKernelEx, config, function, arguments, extra);
    return traced(id, &parameters, [&](uint32_t own_correlation) {
        ++**(char **)arguments[0];
        KernelRecord record = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL};
        record.start = 1, record.end = 1 + 1000 * config->gridDimX;
        record.gridX = config->gridDimX, record.gridY = config->gridDimY, record.gridZ = config->gridDimZ;
        record.blockX = config->blockDimX, record.blockY = config->blockDimY, record.blockZ = config->blockDimZ;
        record.dynamicSharedMemory = config->sharedMemBytes;
        record.correlationId = own_correlation, record.name = (const char *)function;
        if (!getenv("FAKE_LATE_PROFILER")) records.push_back(record);
    });
}

CUresult cuDriverGetVersion(int *version) { return give(version, CUDA_VERSION); }
CUresult cuDeviceGetCount(int *count) { return give(count, getenv("FAKE_TWO_GPUS") ? 2 : 1); }
CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) { return memset(uuid, 0xa0 + device, sizeof *uuid), CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return give(device, ordinal); }
CUresult cuDeviceGetName(char *name, int length, CUdevice) { return strncpy(name, "Fake GPU", length), CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice) {
    return give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9 : attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? 0 : -1);
}
CUresult cuGetErrorName(CUresult, const char **name) { return give(name, "FAKE_ERROR"); }
CUresult cuLaunchHostFunc(CUstream, CUhostFn function, void *argument) { return function(argument), CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext *context) { return give(context, 0x200); }
CUresult cuCtxPushCurrent(CUcontext) { abort(); }
CUresult cuCtxPopCurrent(CUcontext *) { abort(); }
CUresult cuCtxGetDevResource(CUcontext, CUdevResource *, CUdevResourceType) { return CUDA_ERROR_NOT_SUPPORTED; }
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned *, int *is_active) { return give(is_active, 1); }
CUresult cuStreamGetCtx(CUstream, CUcontext *context) { return cuCtxGetCurrent(context); }
CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus *status) { return give(status, CU_STREAM_CAPTURE_STATUS_NONE); }
CUresult cuStreamGetAttribute(CUstream, CUstreamAttrID id, CUstreamAttrValue *value) {
    value->accessPolicyWindow = {(void *)0x7f0000001000, 4096, 0.5f, CU_ACCESS_PROPERTY_PERSISTING, CU_ACCESS_PROPERTY_STREAMING};
    return id == CU_STREAM_ATTRIBUTE_ACCESS_POLICY_WINDOW ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuCtxSynchronize() { return CUDA_SUCCESS; }
CUresult cuCtxGetDevice(CUdevice *device) { return give(device, 0); }
CUresult cuCtxGetLimit(size_t *value, CUlimit limit) { return give(value, limit == CU_LIMIT_STACK_SIZE ? 1024 : 0); }
CUresult cuKernelGetFunction(CUfunction *, CUkernel) { return CUDA_ERROR_INVALID_HANDLE; }
CUresult cuLibraryGetModule(CUmodule *, CUlibrary) { return CUDA_ERROR_INVALID_HANDLE; }
CUresult cuModuleGetFunction(CUfunction *function, CUmodule, const char *name) { return give(function, name); }
CUresult cuFuncGetName(const char **name, CUfunction function) { return give(name, function); }
CUresult cuFuncGetModule(CUmodule *module, CUfunction) { return give(module, the_module); }
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction) {
    return give(value, attribute == CU_FUNC_ATTRIBUTE_NUM_REGS ? 24 : attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT ? -1 : 0);
}
CUresult cuFuncGetParamInfo(CUfunction, size_t index, size_t *offset, size_t *size) {
    *offset = 8 * index, *size = index == 0 ? 8 : 4;
    return index < 2 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule, const char *name) {
    static char total[4] = {7};
    *address = (CUdeviceptr)total, *bytes = sizeof total;
    return strcmp(name, "total") == 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr) {
    if (attribute == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) return give((int *)value, CU_MEMORYTYPE_DEVICE);
    const bool is_zero = attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL || attribute == CU_POINTER_ATTRIBUTE_IS_MANAGED;
    return is_zero ? give((int *)value, 0) : CUDA_ERROR_INVALID_VALUE;
}
CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned) { return give(memory, malloc(bytes)); }
CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned) { return give(address, host); }
CUresult cuMemFreeHost(void *memory) { return free(memory), CUDA_SUCCESS; }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) { return memcpy(to, (void *)from, bytes), CUDA_SUCCESS; }

CUptiResult cuptiGetResultString(CUptiResult, const char **name) { return *name = "FAKE_ERROR", CUPTI_SUCCESS; }
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain, uint32_t id, const char **name) {
#define NAMED(call) if (id == CUPTI_DRIVER_TRACE_CBID_##call) return *name = #call, CUPTI_SUCCESS;
    NAMED(cuModuleLoadData) NAMED(cuMemAlloc_v2) NAMED(cuMemFree_v2) NAMED(cuLaunchKernelEx)
    return CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *, CUpti_CallbackFunc callback, void *) {
    subscriber = callback;
    return getenv("FAKE_OTHER_PROFILER") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : CUPTI_SUCCESS;
}
CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    enabled[id] = enable && domain == CUPTI_CB_DOMAIN_DRIVER_API;
    return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
    request_buffer = request, return_buffer = complete;
    return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    return kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}
CUptiResult cuptiGetTimestamp(uint64_t *now) { return *now = 0, CUPTI_SUCCESS; }
CUptiResult cuptiActivityFlushAll(uint32_t) {
    uint8_t *buffer;
    size_t size, most, filled = records.size() * sizeof(KernelRecord);
    request_buffer(&buffer, &size, &most);
    if (filled > size) abort();
    memcpy(buffer, records.data(), filled);
    records.clear();
    return_buffer(nullptr, 0, buffer, size, filled);
    return CUPTI_SUCCESS;
}
CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t filled, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(KernelRecord) : buffer;
    *record = (CUpti_Activity *)next;
    return next < buffer + filled ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
