// Divides 32-bit integers by multiplying with 2^64 / value, rounded up. The results are those of / and %.
template <class T> struct IntegerDivisor {
    T value;
    unsigned long long multiplier;
    __device__ unsigned quotient(unsigned x) const {
        return value > 1 ? unsigned(__umul64hi(multiplier, x)) : x / unsigned(value);
    }
    __device__ T quotient(int x) const {
        if (value <= 1) return T(x) / value;
        const bool is_negative = x < 0 && T(-1) < T(1);
        const unsigned size = quotient(is_negative ? 0u - unsigned(x) : unsigned(x));
        return T(is_negative ? 0u - size : size);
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
__device__ inline IntegerDivisor<unsigned> integer_divisor(unsigned value) { return {value, ~0ull / (value > 1 ? value : 1) + 1}; }
__device__ inline IntegerDivisor<int> integer_divisor(int value) { return {value, ~0ull / unsigned(value > 1 ? value : 1) + 1}; }
