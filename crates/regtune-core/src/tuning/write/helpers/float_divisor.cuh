// Divides by multiplying with the reciprocal. One correction then gives the very bits of /, as long as nothing
// comes near the ends of the type's range; where it might, it divides.
template <class T> struct FloatDivisor {
    T value, reciprocal;
    template <class X> __device__ auto quotient(X x) const -> decltype(x / value) { return x / value; }
    __device__ T quotient(T x) const {
        if (!is_moderate(x) || !is_moderate(value)) return x / value;
        const T estimate = product(x, reciprocal);
        return fma(fma(-value, estimate, x), reciprocal, estimate);
    }
    // From 2^-50 to 2^50, and from 2^-400 to 2^400.
    static __device__ bool is_moderate(float x) { return (unsigned(__float_as_int(x)) << 1) - (77u << 24) < (100u << 24); }
    static __device__ bool is_moderate(double x) { return (unsigned(__double2hiint(x)) << 1) - (623u << 21) < (800u << 21); }
    static __device__ float product(float x, float y) { return __fmul_rn(x, y); }
    static __device__ double product(double x, double y) { return __dmul_rn(x, y); }
};
template <class X, class T> __device__ auto operator/(X x, FloatDivisor<T> by) -> decltype(x / by.value) {
    return by.quotient(x);
}
template <class T> __device__ T float_divisor(T value) { return value; }
__device__ inline FloatDivisor<float> float_divisor(float value) { return {value, __frcp_rn(value)}; }
__device__ inline FloatDivisor<double> float_divisor(double value) { return {value, __drcp_rn(value)}; }
