// The workload kernels in the C ABI, as rocalloc/workloads/kernels.py binds it.
#include <chrono>
#include <map>
#include <string>

#include "../bindings/abi.h"
#include "../runtime/runtime.h"
#include "kernels.h"

namespace rocalloc::detail::workload {
namespace {

using Kernel = void (*)(Job);

Kernel find_kernel(const std::string& name) {
  static const std::map<std::string, Kernel> kernels = {
      {"alloc", alloc_blocks}, {"free", free_blocks}, {"realloc", realloc_blocks},
      {"churn", churn_blocks}, {"fill", fill_blocks}, {"check", check_blocks},
  };
  return kernels.at(name);
}

void run(Kernel kernel, const Job& job, unsigned blocks, unsigned block_threads) {
  hipLaunchKernelGGL(kernel, dim3(blocks), dim3(block_threads), 0, nullptr, job);
  if (const hipError_t status = hipGetLastError(); status != hipSuccess) {
    throw Error(std::string("a workload kernel did not start: ") + hipGetErrorString(status));
  }
  runtime::synchronize();
}

}  // namespace

extern "C" const char* rocalloc_workload_launch(int device, const char* name, const Job* job,
                                                unsigned blocks, unsigned block_threads,
                                                double* seconds) {
  return abi::guarded([&] {
    const runtime::DeviceScope scope(device);
    const Kernel kernel = find_kernel(name);
    // A kernel's first launch loads its code. This one has no work, and is not timed.
    Job idle = *job;
    idle.threads = 0;
    run(kernel, idle, 1, 1);
    const auto start = std::chrono::steady_clock::now();
    run(kernel, *job, blocks, block_threads);
    *seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  });
}

}  // namespace rocalloc::detail::workload
