#include "hip_api.h"

#include <chrono>
#include <cstdio>
#include <cstring>
#include <string>
#include <utility>

#include "../rocalloc_error.h"
#include "launch.h"
#include "memory.h"

inline namespace rocalloc_cpu {

namespace emulator = rocalloc::detail::emulator;
namespace memory = emulator::memory;

struct EmulatedStream {};
struct EmulatedEvent {
  std::chrono::steady_clock::time_point time;
};

namespace {

thread_local hipError_t last_error = hipSuccess;
thread_local hipError_t reported_error = hipSuccess;
thread_local char report[4096];

hipError_t fail(hipError_t error, const std::string& why) {
  std::snprintf(report, sizeof report, "%s", why.c_str());
  return last_error = reported_error = error;
}

hipError_t fail_if(hipError_t error, const std::string& why) {
  return why.empty() ? hipSuccess : fail(error, why);
}

// The settings come from the environment, and may be wrong.
template <class Call>
hipError_t with_settings(Call call) {
  try {
    return call();
  } catch (const rocalloc::Error& error) {
    return fail(hipErrorInvalidValue, error.what());
  }
}

hipError_t check_range(const void* pointer, std::size_t bytes) {
  if (memory::classify(pointer, bytes) != memory::Kind::invalid) return hipSuccess;
  return fail(hipErrorInvalidValue, "the range is null, or not all within allocated memory");
}

// Work on the default stream follows other threads' launches; work on another stream does not.
hipError_t wait_for(hipStream_t stream) { return stream ? hipSuccess : hipDeviceSynchronize(); }

}  // namespace

hipError_t hipGetLastError() {
  fail_if(hipErrorInvalidConfiguration, emulator::take_refused_launch());
  return std::exchange(last_error, hipSuccess);
}

const char* hipGetErrorString(hipError_t error) {
  if (error == hipSuccess) return "no error";
  if (error == reported_error) return report;
  if (error == hipErrorOutOfMemory) return "out of memory";
  if (error == hipErrorInvalidConfiguration) return "invalid configuration argument";
  return error == hipErrorLaunchFailure ? "a kernel failed" : "invalid argument";
}

hipError_t hipGetDevice(int* device) {
  *device = 0;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  return device == 0 ? hipSuccess
                     : fail(hipErrorInvalidValue, "the cpu back end has only device 0");
}

hipError_t hipGetDeviceCount(int* count) {
  *count = 1;
  return hipSuccess;
}

hipError_t hipDeviceSynchronize() { return fail_if(hipErrorLaunchFailure, emulator::take_fault()); }

hipError_t hipMalloc(void** pointer, std::size_t bytes) {
  *pointer = nullptr;
  return with_settings([&] {
    if (bytes) *pointer = memory::allocate_device(bytes);
    return *pointer || !bytes ? hipSuccess : fail(hipErrorOutOfMemory, "out of memory");
  });
}

hipError_t hipFree(void* pointer) {
  emulator::wait_for_device();
  if (!pointer || memory::release(pointer)) return hipSuccess;
  return fail(hipErrorInvalidValue, "the pointer did not come from hipMalloc");
}

hipError_t hipMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  return with_settings([&] {
    *free_bytes = memory::free_bytes();
    *total_bytes = emulator::settings().device_bytes;
    return hipSuccess;
  });
}

hipError_t hipMemcpyAsync(void* to, const void* from, std::size_t bytes, hipMemcpyKind,
                          hipStream_t stream) {
  if (const hipError_t error = wait_for(stream); error || !bytes) return error;
  if (check_range(to, bytes) || check_range(from, bytes)) return hipErrorInvalidValue;
  std::memmove(to, from, bytes);
  return hipSuccess;
}

hipError_t hipMemcpy(void* to, const void* from, std::size_t bytes, hipMemcpyKind kind) {
  return hipMemcpyAsync(to, from, bytes, kind);
}

hipError_t hipMemsetAsync(void* to, int value, std::size_t bytes, hipStream_t stream) {
  if (const hipError_t error = wait_for(stream); error || !bytes) return error;
  if (const hipError_t error = check_range(to, bytes)) return error;
  std::memset(to, value, bytes);
  return hipSuccess;
}

hipError_t hipMemset(void* to, int value, std::size_t bytes) {
  return hipMemsetAsync(to, value, bytes);
}

hipError_t hipStreamCreate(hipStream_t* stream) {
  *stream = new EmulatedStream;
  return hipSuccess;
}

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned) {
  return hipStreamCreate(stream);
}

hipError_t hipStreamSynchronize(hipStream_t) { return hipDeviceSynchronize(); }

hipError_t hipStreamDestroy(hipStream_t stream) {
  delete stream;
  return hipSuccess;
}

hipError_t hipEventCreate(hipEvent_t* event) {
  *event = new EmulatedEvent;
  return hipSuccess;
}

hipError_t hipEventRecord(hipEvent_t event, hipStream_t) {
  event->time = std::chrono::steady_clock::now();
  return hipSuccess;
}

hipError_t hipEventSynchronize(hipEvent_t) { return hipDeviceSynchronize(); }

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t stop) {
  *milliseconds = std::chrono::duration<float, std::milli>(stop->time - start->time).count();
  return hipSuccess;
}

hipError_t hipEventDestroy(hipEvent_t event) {
  delete event;
  return hipSuccess;
}

}  // namespace rocalloc_cpu
