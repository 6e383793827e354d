// The cuda back end over the fake driver.
#include <host/runtime/cuda.cpp>  // NOLINT(bugprone-suspicious-include)

#include "shared_api.h"

const char* const fake::kSetDeviceCall = "cuCtxSetCurrent";
const char* const fake::kSetAccessCall = "cuMemSetAccess";

bool fake::good_calls_erase_errors() { return false; }

namespace {
namespace entry_points {

// A context is its device's number plus one, so that null is no device.
CUcontext context_of(int device) { return reinterpret_cast<CUcontext>(std::intptr_t{device} + 1); }
int device_of(CUcontext context) {
  return static_cast<int>(reinterpret_cast<std::intptr_t>(context) - 1);
}
void* pointer(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

CUresult to_result(Result result) {
  if (result == Result::ok) return CUDA_SUCCESS;
  return result == Result::no_memory ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_UNKNOWN;
}

CUresult cuInit(unsigned) { return to_result(FAKE_CALL(Result::ok)); }

CUresult cuGetErrorString(CUresult result, const char** text) {
  return to_result(give(text, result == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "unknown"));
}

CUresult cuDeviceGet(CUdevice* handle, int device) {
  return to_result(FAKE_CALL(device < fake::kDevices ? give(handle, device) : Result::failed));
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute, CUdevice) {
  return to_result(FAKE_CALL(give(value, 1)));
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  *context = context_of(device);
  return to_result(FAKE_CALL(fake::activate_context()));
}

CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* active) {
  return to_result(FAKE_CALL(give(active, fake::is_context_active())));
}

CUresult cuPointerGetAttribute(void* id, CUpointer_attribute, CUdeviceptr address) {
  const std::uint64_t found = fake::allocation_at(pointer(address)).id;
  const Result result = FAKE_CALL(give(static_cast<unsigned long long*>(id), found));
  return result == Result::ok && found == 0 ? CUDA_ERROR_INVALID_VALUE : to_result(result);
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return to_result(FAKE_CALL(give(context, context_of(fake::thread().device))));
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return to_result(FAKE_CALL(fake::select_device(device_of(context))));
}

CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t*, CUmodule module, const char* name) {
  void* const found = (*reinterpret_cast<fake::Module*>(module))[name];
  if (found == nullptr) return CUDA_ERROR_NOT_FOUND;
  return to_result(FAKE_CALL(give(address, reinterpret_cast<CUdeviceptr>(found))));
}

CUresult cuMemGetAddressRange(CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
  const fake::Allocation found = fake::allocation_at(pointer(address));
  *base = reinterpret_cast<CUdeviceptr>(found.base);
  return to_result(FAKE_CALL(give(bytes, found.bytes)));
}

CUresult cuMemGetAllocationGranularity(size_t* granule, const CUmemAllocationProp*,
                                       CUmemAllocationGranularity_flags) {
  return to_result(FAKE_CALL(give(granule, size_t{2} << 20)));
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t bytes, size_t, CUdeviceptr,
                             unsigned long long) {
  void* start = nullptr;
  const Result result = FAKE_CALL(fake::reserve(&start, bytes));
  *address = reinterpret_cast<CUdeviceptr>(start);
  return to_result(result);
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t bytes) {
  return to_result(FAKE_RELEASE(fake::free_addresses(pointer(address), bytes)));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t bytes, const CUmemAllocationProp*,
                     unsigned long long) {
  std::uint64_t made = 0;
  const Result result = FAKE_CALL(fake::create(&made, bytes));
  *handle = made;
  return to_result(result);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return to_result(FAKE_RELEASE(fake::release_handle(handle)));
}

CUresult cuMemMap(CUdeviceptr address, size_t bytes, size_t, CUmemGenericAllocationHandle handle,
                  unsigned long long) {
  return to_result(FAKE_CALL(fake::map(pointer(address), bytes, handle)));
}

CUresult cuMemUnmap(CUdeviceptr address, size_t bytes) {
  return to_result(fake::unmap_call(__func__, pointer(address), bytes));
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t bytes, const CUmemAccessDesc*, size_t) {
  return to_result(FAKE_CALL(fake::allow_access(pointer(address), bytes)));
}

void* find(const std::string& wanted) {
#define FAKE_ENTRY(name)                 \
  {                                      \
    #name, reinterpret_cast<void*>(name) \
  }
  const std::map<std::string, void*> all = {FAKE_ENTRY(cuInit),
                                            FAKE_ENTRY(cuGetErrorString),
                                            FAKE_ENTRY(cuDeviceGet),
                                            FAKE_ENTRY(cuDeviceGetAttribute),
                                            FAKE_ENTRY(cuDevicePrimaryCtxRetain),
                                            FAKE_ENTRY(cuDevicePrimaryCtxGetState),
                                            FAKE_ENTRY(cuPointerGetAttribute),
                                            FAKE_ENTRY(cuModuleGetGlobal),
                                            FAKE_ENTRY(cuCtxGetCurrent),
                                            FAKE_ENTRY(cuCtxSetCurrent),
                                            FAKE_ENTRY(cuMemGetAddressRange),
                                            FAKE_ENTRY(cuMemGetAllocationGranularity),
                                            FAKE_ENTRY(cuMemAddressReserve),
                                            FAKE_ENTRY(cuMemAddressFree),
                                            FAKE_ENTRY(cuMemCreate),
                                            FAKE_ENTRY(cuMemRelease),
                                            FAKE_ENTRY(cuMemMap),
                                            FAKE_ENTRY(cuMemUnmap),
                                            FAKE_ENTRY(cuMemSetAccess)};
  return all.at(wanted);
}

}  // namespace entry_points
}  // namespace

#if CUDART_VERSION >= 12050
Status cudaGetDriverEntryPointByVersion(const char* name, void** entry, unsigned,
                                        unsigned long long, cudaDriverEntryPointQueryResult*) {
#else
Status cudaGetDriverEntryPoint(const char* name, void** entry, unsigned long long,
                               cudaDriverEntryPointQueryResult*) {
#endif
  return remembered(FAKE_CALL(give(entry, entry_points::find(name))));
}

Status cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return remembered(
      fake::call("cudaGetDeviceProperties", [&] { return describe(properties, device); }));
}

Status cudaHostAlloc(void** pointer, size_t bytes, unsigned) {
  return remembered(FAKE_CALL(fake::allocate(pointer, bytes, true)));
}

Status cudaFreeHost(void* pointer) { return remembered(FAKE_RELEASE(fake::release(pointer))); }

// A stream is an allocation here, so that one that is never destroyed shows as a leak.
Status cudaStreamCreate(cudaStream_t* stream) {
  return remembered(FAKE_CALL(fake::allocate(reinterpret_cast<void**>(stream), 1, true)));
}

Status cudaStreamDestroy(cudaStream_t stream) {
  return remembered(FAKE_RELEASE(fake::release(stream)));
}

Status cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t) {
  return remembered(FAKE_CALL(fake::copy(to, from, bytes)));
}

Status cudaMemsetAsync(void* memory, int value, size_t bytes, cudaStream_t) {
  return remembered(FAKE_CALL(fake::fill(memory, value, bytes)));
}

Status cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  attributes->device = fake::allocation_at(pointer).device;
  const bool on_device = attributes->device != fake::kNoDevice;
  return remembered(FAKE_CALL(
      give(&attributes->type, on_device ? cudaMemoryTypeDevice : cudaMemoryTypeUnregistered)));
}
