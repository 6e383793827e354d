// Every part of the public device interface, for the compilers that have no system headers.
#include <rocalloc.h>

extern "C" __global__ void use_heap(rocalloc::Heap heap, void** blocks, unsigned* sizes) {
  const unsigned lane = rocalloc::gpu::lane_id();
  heap.free(blocks[lane]);
  blocks[lane] = heap.realloc(heap.calloc(lane, 4), sizes[lane]);
  sizes[lane] = heap.usable_size(heap.aligned_alloc(256, lane));
}

extern "C" __global__ void use_host(rocalloc::Client host, int* out) {
  *out = host.call<int>(7, *out);
  host.printf("lane %d of %s\n", *out, "mine");
}

extern "C" __global__ void use_wave(unsigned long long* values) {
  namespace gpu = rocalloc::gpu;
  const auto mask = gpu::lane_mask();
  auto value = values[gpu::lane_id() % gpu::wave_size()];
  value += gpu::ballot(mask, value != 0) + gpu::match_any(mask, value);
  value += gpu::broadcast(mask, value) + gpu::shuffle(mask, 3, value);
  gpu::sync_lanes(mask);
  values[gpu::lane_id()] = gpu::reduce(mask, value) + gpu::scan(mask, value);
}
