// A lambda with settings for its launcher.
template <class Body, class OwnBounds, class OwnBlock> struct Tuned {
    using regtune_bounds = OwnBounds;
    using regtune_block = OwnBlock;
    Body body;
#ifdef __NVCC__
#define REGTUNE_CALLS_BODY _Pragma("nv_exec_check_disable") template <class... Arguments> __host__ __device__ __forceinline__
#elif defined(__CUDACC__) || defined(__HIPCC__)
#define REGTUNE_CALLS_BODY template <class... Arguments> __host__ __device__
#else
#define REGTUNE_CALLS_BODY template <class... Arguments>
#endif
    REGTUNE_CALLS_BODY decltype(auto) operator()(Arguments &&...all) const { return body(static_cast<Arguments &&>(all)...); }
    REGTUNE_CALLS_BODY decltype(auto) operator()(Arguments &&...all) { return body(static_cast<Arguments &&>(all)...); }
#undef REGTUNE_CALLS_BODY
};
template <unsigned Sm, unsigned Threads, unsigned Blocks, class Body>
Tuned<Body, Bounds<Sm, Threads, Blocks>, typename settings_of<Body>::block> with_bounds(Body body) { return {body}; }
template <unsigned X, unsigned Y = 1, unsigned Z = 1, class Body>
Tuned<Body, typename settings_of<Body>::bounds, Block<X, Y, Z>> with_block(Body body) { return {body}; }
