// Every launch writes what is already there, and most of that is zero. Only poison can tell a
// variant that skips a write from one that makes it.

#include "pressure.cuh"

__global__ void repeats(const float *in, float *out) {
    const int i = thread_index();
    const float value = pressure(in, i);
    out[i] = value > 1e30f || i % 64 == 0 ? value : 0;
}

int main() {
    float *in = to_device(ramp()), *out = to_device(std::vector<float>(N));
    time_steps("repeats", 8, [&] { repeats<<<BLOCKS, THREADS>>>(in, out); });
    print_checksum(out, N);
}
