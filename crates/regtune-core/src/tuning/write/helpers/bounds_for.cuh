// The arguments of __launch_bounds__ for the kernel that runs `Body`. Without settings, they are those given here.
#ifdef __CUDA_ARCH__
template <class Body, unsigned Threads = 0, unsigned Blocks = 0> struct bounds_for {
    using own = typename settings_of<Body>::bounds;
    static constexpr bool is_tuned = own::sm * 10 == __CUDA_ARCH__;
    static constexpr unsigned threads = is_tuned && own::threads > Threads ? own::threads : Threads;
    static constexpr unsigned blocks = is_tuned ? own::blocks : Blocks;
};
#endif
