// A launcher of our own that has the names which regtune relies on in Kokkos, and little else.
#pragma once
#include <cstdio>
#include <type_traits>

#ifdef __CUDACC__
#define KOKKOS_ENABLE_CUDA
#define KOKKOS_FUNCTION __host__ __device__
#else
#define KOKKOS_FUNCTION
#endif
#define KOKKOS_LAMBDA [=] KOKKOS_FUNCTION

namespace Kokkos {
struct Cuda {};
struct Serial {};
#ifdef __CUDACC__
using DefaultExecutionSpace = Cuda;
#else
using DefaultExecutionSpace = Serial;
#endif
template <unsigned N> struct Rank {};
template <unsigned Threads = 0, unsigned Blocks = 0> struct LaunchBounds {
    static constexpr unsigned maxTperB = Threads, minBperSM = Blocks;
};
template <class... Traits> struct BoundsIn { using type = LaunchBounds<>; };
template <class First, class... Rest> struct BoundsIn<First, Rest...> : BoundsIn<Rest...> {};
template <unsigned T, unsigned B, class... Rest> struct BoundsIn<LaunchBounds<T, B>, Rest...> { using type = LaunchBounds<T, B>; };

struct AnyPolicy {
    using execution_space = DefaultExecutionSpace;
    using member_type = int;
    struct tile_type {
        int own[2];
        int &operator[](int axis) { return own[axis]; }
    };
    static constexpr int rank = 2;
    tile_type m_lower, m_upper, m_tile;
    execution_space space() const { return {}; }
};
template <class Type> using is_execution_policy = std::is_base_of<AnyPolicy, Type>;

template <class... Traits> struct RangePolicy : AnyPolicy {
    using launch_bounds = typename BoundsIn<Traits...>::type;
    RangePolicy(const AnyPolicy &other) : AnyPolicy(other) {}
    RangePolicy(int begin, int end) : AnyPolicy{{begin, 0}, {end, 1}, {256, 1}} {}
};
template <class... Traits> struct MDRangePolicy : AnyPolicy {
    using launch_bounds = typename BoundsIn<Traits...>::type;
    MDRangePolicy(const AnyPolicy &other) : AnyPolicy(other) {}
    MDRangePolicy(tile_type lower, tile_type upper, tile_type tile = {16, 2}) : AnyPolicy{lower, upper, tile} {}
    MDRangePolicy(execution_space, tile_type lower, tile_type upper, tile_type tile) : AnyPolicy{lower, upper, tile} {}
};
struct Automatic {};
constexpr Automatic AUTO;
struct Member {
    int league, rank;
    KOKKOS_FUNCTION int league_rank() const { return league; }
    KOKKOS_FUNCTION int team_rank() const { return rank; }
    KOKKOS_FUNCTION int team_shmem() const { return 0; }
    KOKKOS_FUNCTION float team_reduce(float own) const { return own; }
};
template <class... Traits> struct TeamPolicy : AnyPolicy {
    using launch_bounds = typename BoundsIn<Traits...>::type;
    using member_type = Member;
    TeamPolicy(const AnyPolicy &other) : AnyPolicy(other) {}
    TeamPolicy(int league, int threads) : AnyPolicy{{0, 0}, {league, 1}, {threads, 1}} {}
    TeamPolicy(int league, Automatic) : TeamPolicy(league, 0) {}
    bool impl_auto_team_size() const { return m_tile.own[0] == 0; }
    int impl_vector_length() const { return 1; }
    void impl_set_team_size(int threads) { m_tile[0] = threads; }
    int thread_scratch_size(int) const { return 0; }
};
template <class Value> struct Min { Value &result; };

namespace Impl {
template <class Body, class Policy, class Space> struct ParallelFor {
    Body body;
    Policy policy;
    KOKKOS_FUNCTION void operator()(int i, int j) const { body(i, j); }
};
template <class Body, class... Traits, class Space> struct ParallelFor<Body, RangePolicy<Traits...>, Space> {
    Body body;
    RangePolicy<Traits...> policy;
    KOKKOS_FUNCTION void operator()(int i, int) const { body(i); }
};
template <class Body, class... Traits, class Space> struct ParallelFor<Body, TeamPolicy<Traits...>, Space> {
    Body body;
    TeamPolicy<Traits...> policy;
    KOKKOS_FUNCTION void operator()(int i, int j) const { body(Member{j, i}); }
};
template <class Pattern, class Policy, class Reduces, class Value> struct FunctorAnalysis { struct Reducer {}; };
template <class Body, class Reducer, class Unused> struct CombinedFunctorReducer : Reducer { Body body; };
template <class Combined, class Policy, class Space> struct ParallelReduce {
    Combined combined;
    Policy policy;
    float *results;
    KOKKOS_FUNCTION void operator()(int i, int j) const { combined.body(i, j, results[i]); }
};

#ifdef __CUDACC__
template <class Driver> __global__ void launch(Driver driver) { driver(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y); }
template <class Driver, unsigned Threads, unsigned Blocks> __global__ void __launch_bounds__(Threads, Blocks) launch(Driver driver) {
    driver(blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y);
}
template <class Driver> void execute(Driver driver) {
    using Bounds = typename decltype(driver.policy)::launch_bounds;
    if constexpr (Bounds::maxTperB == 0) launch<Driver><<<1, 256>>>(driver);
    else launch<Driver, Bounds::maxTperB, Bounds::minBperSM><<<1, 256>>>(driver);
}
#else
template <class Driver> void execute(Driver driver) { printf("tile %d %d\n", driver.policy.m_tile[0], driver.policy.m_tile[1]); }
#endif
}  // namespace Impl

template <class Policy, class Body> void parallel_for(const char *label, const Policy &policy, const Body &body) {
    if constexpr (std::is_integral_v<Policy>) parallel_for(label, RangePolicy<DefaultExecutionSpace>(0, policy), body);
    else Impl::execute(Impl::ParallelFor<Body, Policy, Cuda>{body, policy});
}
template <class Policy, class Body, class Result> void parallel_reduce(const char *, const Policy &policy, const Body &body, Result) {
    using Analysis = Impl::FunctorAnalysis<void, Policy, std::conditional_t<std::is_class_v<Result>, Result, Body>, float>;
    using Combined = Impl::CombinedFunctorReducer<Body, typename Analysis::Reducer, void>;
    Impl::execute(Impl::ParallelReduce<Combined, Policy, Cuda>{{{}, body}, policy, nullptr});
}
}  // namespace Kokkos
