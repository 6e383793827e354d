// Kernels call the host: a typed call, printf, a stream, an open port, and a call that fails.
#include <rocalloc_compat.h>
#include <rocalloc_server.h>

#include <cstdio>
#include <string>

__global__ void add_one(rocalloc::Client host) {
  const int reply = host.call<int>(7, int(threadIdx.x));  // opcode, request -> reply
  if (threadIdx.x == 41) host.printf("lane %d got %d from %s\n", threadIdx.x, reply, "the host");
}

__global__ void greet(rocalloc::Client host) {
  char reply[32] = {};
  const auto result = host.stream(8, "GPU", 3, reply, sizeof reply - 1);
  if (ROCALLOC_ASSERT(host, result)) host.printf("%s (%zu bytes)\n", reply, result.value);
}

__global__ void keep_a_total(rocalloc::Client host) {
  int total = 0;
  {
    rocalloc::Port port = host.open();
    for (int i = 1; i < 10; ++i) port.send(9, i);
    total = port.call<int>(9, 10);
  }
  host.printf("the total is %d\n", total);
}

__global__ void call_nobody(rocalloc::Client host) {
  const auto result = host.try_call<int>(10, 0);
  if (!result) host.printf("the call failed with status %d\n", int(result.status));
}

int main() {
  rocalloc::Server server;
  server.handle<int, int>(7, [](int x) { return x + 1; });  // <Request, Reply>
  hipLaunchKernelGGL(add_one, 1, 64, 0, 0, server.client());
  server.wait();

  server.handle_stream(8, [](std::string_view request, std::string& reply) {
    reply.append("hello, ").append(request);
  });
  hipLaunchKernelGGL(greet, 1, 1, 0, 0, server.client());

  server.handle_session<int, int, int>(9, [](int& total, int x) { return total += x; });
  hipLaunchKernelGGL(keep_a_total, 1, 1, 0, 0, server.client());

  hipLaunchKernelGGL(call_nobody, 1, 1, 0, 0, server.client());
  try {
    server.wait();
  } catch (const rocalloc::Error& error) {
    std::puts(error.what());  // a kernel called opcode 10, which has no handler
  }
}
