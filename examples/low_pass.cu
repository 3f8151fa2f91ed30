// A first-order low-pass filter over long recordings, with one thread for each channel. There are
// too few threads to hide memory latency, so the speed depends on how many loads each keeps in
// flight. That takes registers, which the compiler saves for an occupancy that is never reached.
//
// Usage: low_pass [samples] [steps]

#include "common.cuh"

// Samples come at uneven times, so each has its own blending factor.
__global__ void low_pass(const float *__restrict__ signal, const float *__restrict__ blend,
                         float *__restrict__ levels, int samples, int channels) {
    const int channel = blockIdx.x * blockDim.x + threadIdx.x;
    if (channel >= channels) return;
    float level = 0;
    for (int t = 0; t < samples; ++t) level += blend[t] * (signal[t * channels + channel] - level);
    levels[channel] = level;
}

int main(int argc, char **argv) {
    const int samples = argument(argc, argv, 1, 16384), steps = argument(argc, argv, 2, 20), channels = 2048;
    std::vector<float> signal(size_t(samples) * channels), blend(samples);
    for (size_t i = 0; i < signal.size(); ++i) signal[i] = (i * 2654435761u % 1000003) * 1e-6f;
    for (int t = 0; t < samples; ++t) blend[t] = (1 + t % 7) * 1e-4f;
    float *device_signal = to_device(signal), *device_blend = to_device(blend);
    float *levels = to_device(std::vector<float>(channels));

    time_steps("low_pass", steps, [&] {
        low_pass<<<channels / 256, 256>>>(device_signal, device_blend, levels, samples, channels);
    });
    print_checksum(levels, channels);
}
