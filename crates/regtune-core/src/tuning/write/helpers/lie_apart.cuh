// Whether each of the first `written` pointers is in an allocation that none of the others is in or just before.
template <int N> bool lie_apart(int written, const void *const (&pointers)[N]) {
    typedef int (*FindRange)(size_t *, size_t *, const void *);
    static const FindRange find_range = [] {
        void *address = nullptr;
#if defined(__CUDACC__) && CUDART_VERSION >= 12050
        cudaGetDriverEntryPointByVersion("cuMemGetAddressRange", &address, 12000, cudaEnableDefault, nullptr);
#endif
        return (FindRange)address;
    }();
    for (int i = 0; i < N; ++i) {
        size_t start = 0, bytes = 0;
        if (pointers[i] && (!find_range || find_range(&start, &bytes, pointers[i]) != 0)) return false;
        for (int j = 0; j < (i < written ? N : written); ++j) {
            if (j != i && bytes && size_t(pointers[j]) + 128 - start < bytes + 128) return false;
        }
    }
    return true;
}
