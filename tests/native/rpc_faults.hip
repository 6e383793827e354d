// Every fault ends the kernel's wait, shows in the call's status, and is an error on the host.
#include <rocalloc_compat.h>
#include <rocalloc_host.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "check.h"
#include "rpc_driver.h"

using rocalloc::CallStatus;
using rocalloc::Client;
using rocalloc::Server;
using namespace rpc_test;

namespace {

constexpr unsigned kOpcode = 7;
constexpr unsigned kThreads = scaled(256, 1 << 16);
using Outcome = rocalloc::CallResult<unsigned>;

// Odd threads use the second opcode.
template <class Request, class Reply>
__global__ void try_calls(Client host, unsigned even, unsigned odd, Outcome* out) {
  const auto result = host.try_call<Reply>(thread() % 2 ? odd : even, Request(thread()));
  out[thread()] = {static_cast<unsigned>(result.value), result.status};
}

template <class Request = unsigned, class Reply = unsigned>
std::vector<Outcome> call_all(Server& server, unsigned even = kOpcode, unsigned odd = kOpcode) {
  const check::Buffer<Outcome> out(kThreads);
  launch(try_calls<Request, Reply>, kThreads, server.client(), even, odd, out.data());
  return out.to_host();
}

// A thread gets its number plus one, or fails with a zeroed value.
template <class StatusOf>
void expect_each(const std::vector<Outcome>& outcomes, const StatusOf& status_of) {
  for (unsigned i = 0; i < outcomes.size(); ++i) {
    CHECK_EQ(int(outcomes[i].status), int(status_of(i)));
    CHECK_EQ(outcomes[i].value, outcomes[i] ? i + 1 : 0);
  }
}

void expect_all(const std::vector<Outcome>& outcomes, CallStatus status) {
  expect_each(outcomes, [&](unsigned) { return status; });
}

void serve_add_one(Server& server) {
  server.handle<unsigned, unsigned>(kOpcode, [](unsigned x) { return x + 1; });
}

void expect_recovery(Server& server) {
  serve_add_one(server);
  expect_all(call_all(server), CallStatus::ok);
  server.wait();
}

// A handler that stays in its first call until it is let go.
class Stall {
 public:
  explicit Stall(Server& server) : server_(server) {
    server.handle<unsigned, unsigned>(kOpcode, [state = state_](unsigned x) {
      state->entered = true;
      if (!wait_until([&] { return state->released.load(); })) state->released = true;
      return x + 1;
    });
  }
  ~Stall() {
    state_->released = true;
    if (helper_.joinable()) helper_.join();
  }
  Stall(const Stall&) = delete;
  Stall& operator=(const Stall&) = delete;

  void once_entered(void (Server::*action)()) {
    helper_ = std::thread([this, action] {
      wait_until([&] { return state_->entered.load(); });
      (server_.*action)();
    });
  }
  bool still_stalled() const { return state_->entered && !state_->released; }

 private:
  struct State {
    std::atomic<bool> entered{false};
    std::atomic<bool> released{false};
  };
  Server& server_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::thread helper_;
};

// The calls that were given up are still in their ports, and must be answered before it is reused.
void settle(Server& server) {
  try {
    server.wait();
  } catch (const rocalloc::Error&) {  // NOLINT(bugprone-empty-catch): they may be refused late
  }
}

}  // namespace

TEST_CASE(an_unknown_opcode_fails_only_the_lanes_that_use_it) {
  const OrderChecked checked;
  Server server;
  serve_add_one(server);
  for (const unsigned unknown : {9u, 70000u, ~0u}) {
    const std::string error = "opcode " + std::to_string(unknown) + ", which has no handler";
    expect_all(call_all(server, unknown, unknown), CallStatus::unknown_opcode);
    CHECK_THROWS(server.wait(), error + " (the first of " + std::to_string(kThreads) + " failed");
    expect_each(call_all(server, kOpcode, unknown),
                [](unsigned i) { return i % 2 ? CallStatus::unknown_opcode : CallStatus::ok; });
    CHECK_THROWS(server.wait(), error);
  }
  expect_recovery(server);
}

TEST_CASE(a_request_or_reply_of_the_wrong_size_is_refused) {
  Server server;
  serve_add_one(server);
  expect_all(call_all<u64, unsigned>(server), CallStatus::wrong_size);
  CHECK_THROWS(server.wait(), "sent 8 bytes to opcode 7, whose handler takes 4");
  expect_all(call_all<unsigned, u64>(server), CallStatus::wrong_size);
  CHECK_THROWS(server.wait(), "expects 8 bytes from opcode 7, whose handler gives 4");
  server.handle_stream(kOpcode, [](std::string_view, std::string& reply) { reply = "three"; });
  expect_all(call_all(server), CallStatus::wrong_size);
  CHECK_THROWS(server.wait(), "expects 4 bytes from opcode 7, whose handler gives 5");
  expect_recovery(server);
}

TEST_CASE(a_handler_that_throws_fails_only_that_call) {
  const OrderChecked checked;
  Server server;
  const auto picky = [](unsigned x) {
    if (x % 50 == 3) throw std::runtime_error("no threes");
    return x + 1;
  };
  const auto status_of = [](unsigned i) {
    return i % 50 == 3 ? CallStatus::handler_failed : CallStatus::ok;
  };
  server.handle<unsigned, unsigned>(kOpcode, picky);
  server.handle<unsigned, unsigned>(8, picky);
  expect_each(call_all(server), status_of);
  CHECK_THROWS(server.wait(), "the handler of opcode 7 failed: no threes");
  expect_each(call_all(server, kOpcode, 8), status_of);
  CHECK_THROWS(server.wait(), "the handler of opcode 8 failed: no threes");

  server.handle_batch(kOpcode, 4, 4, [](const void*, void*, std::size_t) { throw 1; });
  expect_all(call_all(server), CallStatus::handler_failed);
  CHECK_THROWS(server.wait(), "not a std::exception");
  expect_recovery(server);
}

TEST_CASE(a_handler_may_not_wait_for_the_device) {
  Server server;
  server.handle<unsigned, unsigned>(kOpcode, [&](unsigned x) { return server.wait(), x; });
  expect_all(call_all(server), CallStatus::handler_failed);
  CHECK_THROWS(server.wait(), "a handler must not wait for the device");
}

namespace {

// Every third lane claims far more than its memory holds, so a server that asked for it would
// fault.
__global__ void stream_too_much(Client host, const char* data, u64 claimed, Outcome* out) {
  const u64 bytes = thread() % 3 == 0 ? claimed : thread();
  unsigned reply = 0;
  const CallStatus status = host.stream(kOpcode, data, bytes, &reply, sizeof reply).status;
  out[thread()] = {reply, status};
}

__global__ void send_to(Client host, unsigned opcode) { host.send(opcode, 1u); }

}  // namespace

TEST_CASE(a_message_beyond_the_limit_is_refused_before_it_is_sent) {
  rocalloc::ServerOptions small;
  small.max_message_bytes = 3000;
  Server server(small);
  server.handle_stream(kOpcode, [](std::string_view request, std::string& reply) {
    const unsigned answer = request.size() + 1;
    reply.assign(reinterpret_cast<const char*>(&answer), sizeof answer);
  });
  const check::Buffer<char> data(64 << 10);
  for (const u64 claimed : {u64{3001}, u64{1} << 40, ~u64{0}}) {
    const check::Buffer<Outcome> out(2048);
    launch(stream_too_much, 2048, server.client(), data.data(), claimed, out.data());
    CHECK_THROWS(server.wait(), "sent " + std::to_string(claimed) +
                                    " bytes to opcode 7, and max_message_bytes is 3000");
    expect_each(out.to_host(),
                [](unsigned i) { return i % 3 ? CallStatus::ok : CallStatus::too_long; });
  }
}

TEST_CASE(a_send_that_fails_is_an_error_on_the_host) {
  Server server;
  launch(send_to, 1, server.client(), 9u);
  CHECK_THROWS(server.wait(), "opcode 9, which has no handler");
  serve_add_one(server);
  server.stop();
  launch(send_to, 1, server.client(), kOpcode);
  CHECK_THROWS(server.wait(), "the server was stopped");
}

TEST_CASE(calls_to_a_stopped_server_fail) {
  Server server(options(2));
  expect_recovery(server);
  server.stop();
  server.wait();
  for (int round = 0; round < 2; ++round) {
    expect_all(call_all(server), CallStatus::stopped);
    CHECK_THROWS(server.wait(), "the server was stopped");
  }
}

TEST_CASE(stopping_in_mid_call_ends_the_kernel_while_the_handler_still_runs) {
  Server server(options(2));
  Stall stall(server);
  stall.once_entered(&Server::stop);
  expect_all(call_all(server), CallStatus::stopped);
  CHECK_THROWS(server.wait(), "the server was stopped");
  CHECK(stall.still_stalled());
}

TEST_CASE(an_interrupt_ends_the_kernel_and_lasts_until_the_next_wait) {
  Server server(options(2));
  {
    Stall stall(server);
    stall.once_entered(&Server::interrupt);
    expect_all(call_all(server), CallStatus::interrupted);
    CHECK_THROWS(server.wait(), "was interrupted");
    CHECK(stall.still_stalled());
  }
  settle(server);
  expect_recovery(server);
}

TEST_CASE(a_stuck_handler_times_out_and_its_late_reply_goes_to_nobody) {
  rocalloc::ServerOptions impatient = options(2);
  impatient.timeout_seconds = 0.3;
  Server server(impatient);
  {
    const Stall stall(server);
    expect_all(call_all(server), CallStatus::timed_out);
    CHECK_THROWS(server.wait(), "timed out, with no answer from the server for 0.3 s");
    CHECK(stall.still_stalled());
    server.handle<unsigned, unsigned>(kOpcode, [](unsigned) { return 0xbadu; });
  }
  settle(server);
  expect_recovery(server);
}

TEST_CASE(a_long_queue_is_no_timeout_while_the_server_answers) {
  rocalloc::ServerOptions impatient = options(1);
  impatient.timeout_seconds = 0.5;
  Server server(impatient);
  server.handle<unsigned, unsigned>(kOpcode, [](unsigned x) {
    if (x % 64 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(60));
    return x + 1;
  });
  const check::Buffer<Outcome> out(1024);
  launch(try_calls<unsigned, unsigned>, 1024, server.client(), kOpcode, kOpcode, out.data());
  server.wait();
  expect_all(out.to_host(), CallStatus::ok);
}

namespace {

__global__ void call_while_holding_a_port(Client host, Outcome* out) {
  const rocalloc::Port held = host.open();
  *out = host.try_call<unsigned>(kOpcode, 0u);
}

// The first block's call is answered only after the second has grown the heap and said so.
__global__ void grow_beside_a_call(Client slow, Client quick, rocalloc::Heap heap, Outcome* out) {
  if (blockIdx.x == 0) {
    *out = slow.try_call<unsigned>(kOpcode, 0u);
    return;
  }
  while (!quick.call<bool>(1)) rocalloc::detail::hw::sleep(10000);
  quick.call(2, heap.malloc(32 << 20) != nullptr);
}

}  // namespace

TEST_CASE(waiting_for_a_port_that_never_comes_times_out) {
  rocalloc::ServerOptions impatient = options(1);
  impatient.timeout_seconds = 0.2;
  Server server(impatient);
  serve_add_one(server);
  const check::Buffer<Outcome> out(1);
  launch(call_while_holding_a_port, 1, server.client(), out.data());
  CHECK_THROWS(server.wait(), "waves hold every port");
  expect_all(out.to_host(), CallStatus::timed_out);
  launch(try_calls<unsigned, unsigned>, 1, server.client(), kOpcode, kOpcode, out.data());
  server.wait();
  expect_all(out.to_host(), CallStatus::ok);
}

TEST_CASE(a_slow_handler_does_not_delay_a_heaps_growth) {
  rocalloc::Options growing;
  growing.limit = 256 << 20;
  const rocalloc::HostHeap owner(growing);
  std::atomic<bool> entered{false};
  std::atomic<bool> grown{false};
  Server slow;
  slow.handle<unsigned, unsigned>(kOpcode, [&](unsigned) {
    entered = true;
    return wait_until([&] { return grown.load(); }) ? 1u : 0u;
  });
  Server quick;
  quick.handle<void, bool>(1, [&] { return entered.load(); });
  quick.handle<bool, void>(2, [&](bool allocated) { grown = allocated; });
  const check::Buffer<Outcome> out(1);
  hipLaunchKernelGGL(grow_beside_a_call, 2, 1, 0, nullptr, slow.client(), quick.client(),
                     owner.heap(), out.data());
  slow.wait();
  quick.wait();
  expect_all(out.to_host(), CallStatus::ok);
  CHECK(owner.stats().host_calls > 0);
}

TEST_CASE(bad_options_and_opcodes_are_named) {
  CHECK_THROWS(Server(options(0, 0)), "1 to 16 threads, not 0");
  CHECK_THROWS(Server(options(0, 17)), "1 to 16 threads, not 17");
  CHECK_THROWS(Server(options(1, 2)), "one port for each thread");
  CHECK_THROWS(Server(options(5000)), "4096 ports, not 5000");
  rocalloc::ServerOptions hasty;
  for (const double seconds : {0.0, 2e6, std::nan("")}) {
    hasty.timeout_seconds = seconds;
    CHECK_THROWS(Server(hasty), "timeout must be above 0");
  }

  Server server;
  CHECK_THROWS((server.handle<int, int>(65536, [](int x) { return x; })), "65536 is reserved");
  CHECK_THROWS(server.handle_stream(1, nullptr), "cannot be empty");
  Server moved = std::move(server);
  CHECK_THROWS(server.client(), "moved from");  // NOLINT(bugprone-use-after-move)
  expect_recovery(moved);
}

namespace {

__global__ void fail_again_and_again(Client host, unsigned calls, unsigned* answered) {
  for (unsigned i = 0; i < calls; ++i) {
    if (host.try_call<unsigned>(kOpcode, i)) atomicAdd(answered, 1u);
  }
}

}  // namespace

// Waves share one reading of the host's state, which must not outlive the fault.
TEST_CASE(a_kernel_launched_straight_after_a_fault_does_not_inherit_it) {
  const OrderChecked checked;
  Server server(options(2));
  const check::Buffer<unsigned> answered(1);
  const check::Buffer<Outcome> out(128);
  for (unsigned round = 0; round < scaled(2, 20); ++round) {
    {
      Stall stall(server);
      stall.once_entered(&Server::interrupt);
      launch(fail_again_and_again, kThreads, server.client(), scaled(4, 1000), answered.data());
      check::sync();
    }
    serve_add_one(server);
    CHECK_THROWS(server.wait(), "was interrupted");
    launch(try_calls<unsigned, unsigned>, 128, server.client(), kOpcode, kOpcode, out.data());
    expect_all(out.to_host(), CallStatus::ok);
    settle(server);
  }
  CHECK_EQ(answered.to_host()[0], 0);
}
