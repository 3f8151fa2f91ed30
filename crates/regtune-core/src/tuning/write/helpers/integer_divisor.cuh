// Divides 32-bit integers by one multiplication and two shifts (Granlund and Montgomery), with the results of / and %.
template <class T> struct IntegerDivisor {
    T value;
    unsigned multiplier, first_shift, second_shift;
    static __device__ IntegerDivisor of(T value) {
        const unsigned size = value == 0 ? 1 : size_of(value), bits = 32 - __clz(int(size - 1));
        return {value, unsigned((((1ull << bits) - size) << 32) / size) + 1, bits ? 1u : 0u, bits ? bits - 1 : 0u};
    }
    static __device__ unsigned size_of(T x) { return T(-1) < T(1) && int(x) < 0 ? 0u - unsigned(x) : unsigned(x); }
    __device__ unsigned by_size(unsigned x) const {
        const unsigned high = __umulhi(multiplier, x);
        return (high + ((x - high) >> first_shift)) >> second_shift;
    }
    __device__ unsigned quotient(unsigned x) const { return T(-1) > T(1) || value > 0 ? by_size(x) : x / unsigned(value); }
    __device__ T quotient(int x) const {
        const unsigned size = by_size(size_of(T(x)));
        return T(T(-1) < T(1) && (x ^ int(value)) < 0 ? 0u - size : size);
    }
    template <class X> __device__ auto quotient(X x) const -> decltype(x / value) { return x / value; }
};
template <class X, class T> __device__ auto operator/(X x, IntegerDivisor<T> by) -> decltype(x / by.value) {
    return by.quotient(x);
}
template <class X, class T> __device__ auto operator%(X x, IntegerDivisor<T> by) -> decltype(x % by.value) {
    return x - by.quotient(x) * by.value;
}
template <class T> __device__ T integer_divisor(T value) { return value; }
__device__ inline IntegerDivisor<unsigned> integer_divisor(unsigned value) { return IntegerDivisor<unsigned>::of(value); }
__device__ inline IntegerDivisor<int> integer_divisor(int value) { return IntegerDivisor<int>::of(value); }
