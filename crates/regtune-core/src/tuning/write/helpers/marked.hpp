// Never in a patch. The kernel of a policy or a count gets a bound that tells which call launches it.
template <class Old, class New> struct Replaced { using type = Old; };
template <unsigned Threads, unsigned Blocks, class New> struct Replaced<Kokkos::LaunchBounds<Threads, Blocks>, New> { using type = New; };
template <class Limit, template <class...> class Policy, class... Traits> auto with_mark(const Policy<Traits...> &policy) {
    if constexpr (Policy<Traits...>::launch_bounds::maxTperB == 0) return with_trait<Limit>(policy);
    else return Policy<typename Replaced<Traits, Limit>::type...>(policy);
}
template <unsigned Mark, class Value> decltype(auto) marked(Value &&value) {
    using Plain = std::decay_t<Value>;
    using Limit = Kokkos::LaunchBounds<Mark, 1>;
    if constexpr (std::is_integral_v<Plain>) return Kokkos::RangePolicy<Kokkos::DefaultExecutionSpace, Limit>(0, value);
    else if constexpr (Kokkos::is_execution_policy<Plain>::value) return with_mark<Limit>(value);
    else return static_cast<Value &&>(value);
}
