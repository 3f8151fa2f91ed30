// Heads and bodies of many kinds, for the C++ reader.
#include <type_traits>
#define UNROLL _Pragma("unroll")
#define NOEXCEPT noexcept
#define ALIGNED(n) __align__(n)

namespace outer::inner {

struct ALIGNED(16) BOX {
    float low, high;
    __device__ BOX(float a, float b) : low(a), high{b} { low -= 1; }
    __device__ BOX() noexcept : BOX{0, 1} {}
    __device__ ~BOX() {}

  public:
    __device__ float operator()(float x) const { return x / (high - low); }
    __device__ float &operator[](int i) & { return i ? high : low; }
    __device__ bool operator<(const BOX &other) const NOEXCEPT { return low < other.low; }
    __device__ explicit operator bool() const { return low < high; }
    __device__ BOX &operator>>=(int) { return *this; }
    __device__ float width() const;
    bool operator==(const BOX &) const = delete;
};

__device__ float BOX::width() const { return high - low; }

template <class T> __device__ auto twice(T x) -> typename std::enable_if<(sizeof(T) > 1), decltype(x + x)>::type {
    return x + x;
}

template <class T> __device__ T same(T x) noexcept(noexcept(T(x))) { return x; }
template <> __device__ int same<int>(int x) noexcept { return x; }

template <int Radius>
__global__ void __launch_bounds__(256, 2) blur(float *out, const float *in, int n, float width) {
    __shared__ float tile[256 + 2 * Radius];
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
#if Radius > 1
    if (i < n - 1) {
#else
    if (i < n) {
#endif
        float sum = sizeof(R"x(})x") + '}';
        UNROLL for (int k = -Radius; k <= Radius; ++k) sum += in[i + k] / width;
        do { sum /= 2; } while (sum > 1e3f);
        asm volatile("bar.sync 0;" ::: "memory");
        out[i] = [&](float x) { return x / (width * 2); }(sum) + tile[0];
    }
}

}  // namespace outer::inner

const int sizes[] = {1, 2};
auto launch = [](float *x, int n) {
    if (n > 0) { outer::inner::blur<2><<<(n + 255) / 256, 256>>>(x, x + n, n - 1, 0.5f); }
};
