// The cuda back end. The driver's calls are looked up through the runtime, so that the library
// links and loads on a machine with no driver.
#include <cuda.h>
#include <cudaTypedefs.h>

#include <cstring>
#include <map>
#include <mutex>

#include "memcheck.h"
#include "vendor.h"
#include "virtual_range.h"

namespace rocalloc::detail::runtime {
namespace {

constexpr std::uint64_t kGlobalTimerTicksPerSecond = 1'000'000'000;

void* find_entry_point(const char* name) {
  void* entry = nullptr;
#if CUDART_VERSION >= 12050
  constexpr unsigned kDriverApiVersion = 12000;
  ROCALLOC_CALL(GetDriverEntryPointByVersion, name, &entry, kDriverApiVersion, cudaEnableDefault);
#else
  ROCALLOC_CALL(GetDriverEntryPoint, name, &entry, cudaEnableDefault);
#endif
  if (entry == nullptr) throw Error(std::string("the CUDA driver lacks ") + name);
  return entry;
}

#define ROCALLOC_ENTRY_POINT(name, version) \
  PFN_##name##_v##version name = reinterpret_cast<PFN_##name##_v##version>(find_entry_point(#name))

struct EntryPoints {
  ROCALLOC_ENTRY_POINT(cuInit, 2000);
  ROCALLOC_ENTRY_POINT(cuGetErrorString, 6000);
  ROCALLOC_ENTRY_POINT(cuDeviceGet, 2000);
  ROCALLOC_ENTRY_POINT(cuDeviceGetAttribute, 2000);
  ROCALLOC_ENTRY_POINT(cuDevicePrimaryCtxRetain, 7000);
  ROCALLOC_ENTRY_POINT(cuDevicePrimaryCtxGetState, 7000);
  ROCALLOC_ENTRY_POINT(cuCtxGetCurrent, 4000);
  ROCALLOC_ENTRY_POINT(cuCtxSetCurrent, 4000);
  ROCALLOC_ENTRY_POINT(cuModuleGetGlobal, 3020);
  ROCALLOC_ENTRY_POINT(cuPointerGetAttribute, 4000);
  ROCALLOC_ENTRY_POINT(cuMemGetAddressRange, 3020);
  ROCALLOC_ENTRY_POINT(cuMemGetAllocationGranularity, 10020);
  ROCALLOC_ENTRY_POINT(cuMemAddressReserve, 10020);
  ROCALLOC_ENTRY_POINT(cuMemAddressFree, 10020);
  ROCALLOC_ENTRY_POINT(cuMemCreate, 10020);
  ROCALLOC_ENTRY_POINT(cuMemRelease, 10020);
  ROCALLOC_ENTRY_POINT(cuMemMap, 10020);
  ROCALLOC_ENTRY_POINT(cuMemUnmap, 10020);
  ROCALLOC_ENTRY_POINT(cuMemSetAccess, 10020);
};

const EntryPoints& driver() {
  static const EntryPoints entry_points;
  return entry_points;
}

std::string complaint(CUresult result, const std::string& call) {
  if (result == CUDA_SUCCESS) return {};
  const char* text = nullptr;
  driver().cuGetErrorString(result, &text);
  return call + " failed: " + (text != nullptr ? text : "error " + std::to_string(result));
}

void check_driver(CUresult result, const std::string& call) {
  if (result != CUDA_SUCCESS) throw Error(complaint(result, call));
}

bool had_memory(CUresult result, const char* call) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return false;
  check_driver(result, call);
  return true;
}

CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

CUdevice driver_device(int device) {
  CUdevice handle = 0;
  check_driver(driver().cuDeviceGet(&handle, device),
               "cuDeviceGet of device " + std::to_string(device));
  return handle;
}

bool is_primary_context_active(int device) {
  unsigned flags = 0;
  int active = 0;
  check_driver(driver().cuDevicePrimaryCtxGetState(driver_device(device), &flags, &active),
               "cuDevicePrimaryCtxGetState");
  return active != 0;
}

// Never released, as with the CUDA runtime, so that it outlives every heap. After a reset it has to
// be retained again.
CUcontext primary_context(int device) {
  // Never destroyed: a heap may be closed during exit.
  static auto& contexts = *new std::map<int, CUcontext>;
  static std::mutex mutex;
  const std::lock_guard<std::mutex> lock(mutex);
  if (contexts.count(device) != 0 && is_primary_context_active(device)) return contexts[device];
  CUcontext context = nullptr;
  check_driver(driver().cuDevicePrimaryCtxRetain(&context, driver_device(device)),
               "cuDevicePrimaryCtxRetain");
  return contexts[device] = context;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  CUresult result = driver().cuCtxGetCurrent(&context);
  if (result == CUDA_ERROR_NOT_INITIALIZED) {
    check_driver(driver().cuInit(0), "cuInit");
    result = driver().cuCtxGetCurrent(&context);
  }
  check_driver(result, "cuCtxGetCurrent");
  return context;
}

CUmemAllocationProp memory_of(int device) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device;
  return properties;
}

// These calls name their device, and use no context or stream.
class VirtualMemory {
 public:
  using Handle = CUmemGenericAllocationHandle;

  explicit VirtualMemory(int device) : properties_(memory_of(device)) {}

  static char* reserve(std::size_t bytes) {
    CUdeviceptr address = 0;
    check_driver(driver().cuMemAddressReserve(&address, bytes, kMappingGranule, 0, 0),
                 "cuMemAddressReserve of " + std::to_string(bytes) + " bytes");
    return reinterpret_cast<char*>(address);
  }

  static void free(char* address, std::size_t bytes) {
    driver().cuMemAddressFree(device_address(address), bytes);
  }

  std::optional<Handle> create(std::size_t bytes) const {
    Handle handle = 0;
    if (!had_memory(driver().cuMemCreate(&handle, bytes, &properties_, 0), "cuMemCreate"))
      return {};
    return handle;
  }

  static void release(Handle handle) { driver().cuMemRelease(handle); }

  static bool map(char* address, std::size_t bytes, Handle handle) {
    return had_memory(driver().cuMemMap(device_address(address), bytes, 0, handle, 0), "cuMemMap");
  }

  static std::string unmap(char* address, std::size_t bytes) {
    return complaint(driver().cuMemUnmap(device_address(address), bytes), "cuMemUnmap");
  }

  bool allow_access(char* address, std::size_t bytes) const {
    const CUmemAccessDesc access{properties_.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    return had_memory(driver().cuMemSetAccess(device_address(address), bytes, &access, 1),
                      "cuMemSetAccess");
  }

 private:
  CUmemAllocationProp properties_;
};

// Its work waits for the default stream's kernels, and for no other stream. So would that of
// cudaStreamPerThread, but once a thread has used that, the exit of a child that it forks crashes
// in the driver.
class TemporaryStream {
 public:
  TemporaryStream() { ROCALLOC_CALL(StreamCreate, &stream_); }
  ~TemporaryStream() { succeeded(cudaStreamDestroy(stream_)); }
  TemporaryStream(const TemporaryStream&) = delete;
  TemporaryStream& operator=(const TemporaryStream&) = delete;

  cudaStream_t get() const { return stream_; }

 private:
  cudaStream_t stream_ = nullptr;
};

}  // namespace

bool has_shut_down() noexcept {
  int device = 0;
  const Status status = cudaGetDevice(&device);
  return !succeeded(status) && status == cudaErrorCudartUnloading;
}

// This needs no current context, and so does not bring back one that was reset.
std::optional<std::uint64_t> allocation_id(const void* memory) noexcept try {
  unsigned long long id = 0;
  switch (
      driver().cuPointerGetAttribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, device_address(memory))) {
    case CUDA_SUCCESS:
      return id + 1;
    case CUDA_ERROR_INVALID_VALUE:
    case CUDA_ERROR_CONTEXT_IS_DESTROYED:
    case CUDA_ERROR_DEINITIALIZED:
      return 0;
    default:
      return {};
  }
} catch (const std::exception&) {
  return {};
}

DeviceInfo device_info(int device) {
  cudaDeviceProp properties{};
  ROCALLOC_CALL(GetDeviceProperties, &properties, device);
  const auto units = static_cast<unsigned>(properties.multiProcessorCount);
  const auto wave_size = static_cast<unsigned>(properties.warpSize);
  return {properties.name,
          "sm_" + std::to_string(properties.major) + std::to_string(properties.minor),
          wave_size,
          units,
          units * (static_cast<unsigned>(properties.maxThreadsPerMultiProcessor) / wave_size),
          properties.totalGlobalMem,
          kGlobalTimerTicksPerSecond};
}

// Switches contexts, not devices: to go back by cudaSetDevice would create a context on a device
// that the caller never used. A context of the caller's own on `device` stays current.
DeviceScope::DeviceScope(int device) : previous_context_(current_context()) {
  if (previous_context_ != nullptr && current_device() == device) return;
  check_driver(driver().cuCtxSetCurrent(primary_context(device)), "cuCtxSetCurrent");
}

DeviceScope::~DeviceScope() { driver().cuCtxSetCurrent(static_cast<CUcontext>(previous_context_)); }

void copy(void* to, const void* from, std::size_t bytes) {
  const OutsideCapture outside;
  const TemporaryStream stream;
  ROCALLOC_CALL(MemcpyAsync, to, from, bytes, cudaMemcpyDefault, stream.get());
  ROCALLOC_CALL(StreamSynchronize, stream.get());
}

void read(void* to, const void* device_memory, std::size_t bytes, void* stream) {
  const OutsideCapture outside;
  ROCALLOC_CALL(MemcpyAsync, to, device_memory, bytes, cudaMemcpyDefault,
                static_cast<cudaStream_t>(stream));
  synchronize(stream);
}

void zero(void* device_memory, std::size_t bytes) {
  const OutsideCapture outside;
  const TemporaryStream stream;
  ROCALLOC_CALL(MemsetAsync, device_memory, 0, bytes, stream.get());
  ROCALLOC_CALL(StreamSynchronize, stream.get());
}

std::size_t device_bytes_from(const void* pointer) {
  const int device = current_device();
  const DeviceScope context(device);
  cudaPointerAttributes attributes{};
  ROCALLOC_CALL(PointerGetAttributes, &attributes, pointer);
  const bool local = attributes.type == cudaMemoryTypeDevice && attributes.device == device;
  if (!local && attributes.type != cudaMemoryTypeManaged) return 0;
  CUdeviceptr base = 0;
  std::size_t bytes = 0;
  const CUresult result = driver().cuMemGetAddressRange(&base, &bytes, device_address(pointer));
  if (result == CUDA_ERROR_NOT_FOUND) return 0;
  check_driver(result, "cuMemGetAddressRange");
  return base + bytes - device_address(pointer);
}

void* module_variable(void* module, const char* name) {
  CUdeviceptr address = 0;
  const CUresult result =
      driver().cuModuleGetGlobal(&address, nullptr, static_cast<CUmodule>(module), name);
  if (result == CUDA_ERROR_NOT_FOUND) return nullptr;
  check_driver(result, "cuModuleGetGlobal");
  return reinterpret_cast<void*>(address);
}

void* allocate_mapped(std::size_t bytes) {
  const OutsideCapture outside;
  void* pointer = nullptr;
  ROCALLOC_CALL(HostAlloc, &pointer, bytes, cudaHostAllocMapped | cudaHostAllocPortable);
  return std::memset(pointer, 0, bytes);
}

void release_mapped(void* pointer) noexcept {
  if (pointer == nullptr) return;
  const OutsideCapture outside;
  succeeded(cudaFreeHost(pointer));
}

std::string why_growth_is_unavailable() {
  const int device = current_device();
  const DeviceScope context(device);
  int supported = 0;
  check_driver(driver().cuDeviceGetAttribute(
                   &supported, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED,
                   driver_device(device)),
               "cuDeviceGetAttribute");
  if (supported == 0) return "the device has no virtual memory management";
  const CUmemAllocationProp properties = memory_of(device);
  std::size_t granule = 0;
  check_driver(driver().cuMemGetAllocationGranularity(&granule, &properties,
                                                      CU_MEM_ALLOC_GRANULARITY_MINIMUM),
               "cuMemGetAllocationGranularity");
  if (kMappingGranule % granule == 0) return {};
  return "the device maps memory in steps of " + std::to_string(granule) + " bytes";
}

std::string growth_caveat() { return {}; }

std::unique_ptr<AddressRange> AddressRange::reserve(std::size_t bytes) {
  const int device = current_device();
  const DeviceScope context(device);
  auto range = std::make_unique<VirtualRange<VirtualMemory>>(VirtualMemory(device), bytes);
  if (!is_under_compute_sanitizer()) return range;
  return map_ahead_for_memcheck(std::move(range), bytes);
}

}  // namespace rocalloc::detail::runtime
