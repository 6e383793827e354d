// printf, assertions, clocks and files.
#include <fcntl.h>
#include <rocalloc_compat.h>
#include <rocalloc_server.h>
#include <unistd.h>

#include <chrono>
#include <climits>
#include <cstdio>
#include <sstream>

#include "check.h"
#include "rpc_driver.h"

using rocalloc::CallStatus;
using rocalloc::Client;
using rocalloc::File;
using rocalloc::Server;
using namespace rpc_test;

namespace {

class TemporaryFile {
 public:
  TemporaryFile() = default;
  ~TemporaryFile() { std::fclose(file_); }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  int descriptor() const { return fileno(file_); }

  std::string contents() const {
    std::string text(lseek(descriptor(), 0, SEEK_END), '\0');
    CHECK_EQ(pread(descriptor(), text.data(), text.size(), 0), text.size());
    return text;
  }

 private:
  std::FILE* file_ = std::tmpfile();
};

// Sends a standard stream to a file for as long as it lives.
class Captured : public TemporaryFile {
 public:
  explicit Captured(int stream) : stream_(stream), saved_(dup(stream)) {
    std::fflush(nullptr);
    dup2(descriptor(), stream);
  }
  ~Captured() {
    dup2(saved_, stream_);
    close(saved_);
  }
  Captured(const Captured&) = delete;
  Captured& operator=(const Captured&) = delete;

 private:
  int stream_;
  int saved_;
};

__global__ void print_lines(Client host, unsigned* wrong) {
  const char* const words[] = {"", "mine", "a rather longer word than the others"};
  if (host.printf("lane %06d of %s\n", int(thread()), words[thread() % 3]) < 16)
    atomicAdd(wrong, 1u);
}

}  // namespace

TEST_CASE(every_threads_line_arrives_whole) {
  const unsigned threads = scaled(4096, 262144);
  const char* const words[] = {"", "mine", "a rather longer word than the others"};
  for (const unsigned server_threads : {1, 3}) {
    const Captured output(STDOUT_FILENO);
    Server server(options(0, server_threads));
    const check::Buffer<unsigned> wrong(1);
    launch(print_lines, threads, server.client(), wrong.data());
    // The text is out by the time the kernel ends.
    CHECK_EQ(wrong.to_host()[0], 0);
    std::istringstream text(output.contents());
    std::vector<int> seen(threads);
    for (std::string line; std::getline(text, line);) {
      const unsigned number = std::stoul(line.substr(5, 6));
      CHECK_EQ(line.substr(0, 5) + line.substr(11), std::string("lane  of ") + words[number % 3]);
      ++seen.at(number);
    }
    CHECK(seen == std::vector<int>(threads, 1));
  }
}

namespace {

enum Small : short { kSmall = -3 };

#define CONVERSIONS(PRINT)                                                                         \
  PRINT("plain, and 100%%\n");                                                                     \
  PRINT("%d %i %u %o %x %X\n", INT_MIN, 42, UINT_MAX, 8, -1, 0xabcu);                              \
  PRINT("%ld %lld %llu %zu %jd %td\n", LONG_MIN, -1LL, ULLONG_MAX, sizeof(int), 5L, -6L);          \
  PRINT("%hhd %hhu %hd %hx\n", 300, -1, 70000, -1);                                                \
  PRINT("[%5d] [%-5d] [%05d] [%+d] [% d] [%#x] [%#o] [%.3d] [%8.3d] [%.0d]\n", 1, 2, -3, 4, 5, 6,  \
        7, 8, 9, 0);                                                                               \
  PRINT("[%*d] [%*d] [%-*d] [%.*d] [%.*d]\n", 4, 1, -4, 2, 4, 3, 3, 4, -1, 5);                     \
  PRINT("%f %.2f %e %E %g %G %a %lf\n", 1.5f, 2.345, 1e300, 1e-9, 0.0001, 1e20, 1.0, -0.0);        \
  PRINT("[%10.3f] [%-10.1e] [%+08.2f] [%#.0f] %.60f %f\n", 3.14159, 2.0, 1.5, 3.0, 0.1, 1e100);    \
  PRINT("%c%c [%3c] [%-3c]\n", 'o', 107, 'x', 'y');                                                \
  PRINT("%s [%8s] [%-8s] [%.2s] [%*.*s] %s\n", "one", "two", "three", "four", 5, 1, "five", "%d"); \
  PRINT("%p %p [%12p]\n", (void*)0x1234, (void*)nullptr, (void*)0xff);                             \
  PRINT("%d %d %d %d gr\xc3\xbc\xc3\x9f\n", true, char(65), (unsigned char)200, kSmall);

__global__ void print_conversions(Client host, int* total){
#define ON_DEVICE(...) *total += host.printf(__VA_ARGS__)
    CONVERSIONS(ON_DEVICE)}

__global__ void print_strings(Client host, const char* unterminated, const char* long_text) {
  const char on_stack[] = {'o', 'k', char('0' + thread()), 0};
  const char* const nowhere = reinterpret_cast<const char*>(16);
  host.fprintf(File::err, "%s %.3s %.*s %s %p %lx %d\n", on_stack, unterminated, 2, unterminated,
               static_cast<const char*>(nullptr), nowhere, 1, 1LL << 40);
  host.fprintf(File::err, "<%s>", long_text);
}

__global__ void print_badly(Client host, int which, int* result) {
  if (which == 0) *result = host.printf("so far%n\n", result);
  if (which == 1) *result = host.printf("%d and %d\n", 1);
  if (which == 2) *result = host.printf("%s\n", 1);
  if (which == 3) *result = host.printf("%d\n", 1.0);
  if (which == 4) *result = host.printf("%f\n", 1);
  if (which == 5) *result = host.printf("%y\n", 1);
  if (which == 6) *result = host.printf("100%");
  if (which == 7) *result = host.printf("%99999999999999d", 1);
  if (which == 8) *result = host.printf("%*d", INT_MIN, 1);
  if (which == 9) *result = host.fprintf(static_cast<File>(40), "lost\n");
}

}  // namespace

TEST_CASE(conversions_print_as_the_c_library_does) {
  std::string expected;
  char line[512];
#define ON_HOST(...) expected.append(line, std::snprintf(line, sizeof line, __VA_ARGS__))
  CONVERSIONS(ON_HOST)

  const OrderChecked checked;
  const Captured output(STDOUT_FILENO);
  Server server;
  const check::Buffer<int> total(1);
  launch(print_conversions, 1, server.client(), total.data());
  server.wait();
  CHECK_EQ(output.contents(), expected);
  CHECK_EQ(total.to_host()[0], expected.size());
}

TEST_CASE(device_strings_are_read_only_as_far_as_the_format_says) {
  const Captured errors(STDERR_FILENO);
  Server server;
  const check::Buffer<char> unterminated(std::vector<char>{'a', 'b', 'c'});
  std::vector<char> long_text(100001, 'x');
  long_text.back() = 0;
  const check::Buffer<char> device_text(long_text);
  launch(print_strings, 1, server.client(), unterminated.data(), device_text.data());
  server.wait();
  CHECK(errors.contents() ==
        "ok0 abc ab (null) 0x10 1 1099511627776\n<" + std::string(long_text.data()) + ">");
}

TEST_CASE(a_bad_format_prints_nothing_and_says_why) {
  const char* const reasons[] = {"printf of \"so far%n\" was refused: %n is not allowed",
                                 "too few arguments",
                                 "%s takes a string",
                                 "%d takes an integer",
                                 "%f takes a float",
                                 "%y is not a conversion",
                                 "ends in the middle of a conversion",
                                 "width or precision is above",
                                 "width or precision is above",
                                 "file 40, which the host has not shared"};
  const Captured output(STDOUT_FILENO);
  Server server;
  for (int which = 0; which < 10; ++which) {
    const check::Buffer<int> result(1);
    launch(print_badly, 1, server.client(), which, result.data());
    CHECK_THROWS(server.wait(), reasons[which]);
    CHECK_EQ(result.to_host()[0], -1);
  }
  CHECK_EQ(output.contents(), "");
}

namespace {

// Raw bytes to a service: small numbers where lengths lie, so that some get past the first check.
__global__ void send_noise(Client host, unsigned opcode, unsigned* accepted) {
  unsigned words[32];
  for (unsigned i = 0; i < 32; ++i) {
    const unsigned draw = mix(thread() * 32 + i);
    words[i] = i == 1 ? draw % 8 == 0 : draw % 4 ? draw % 5 + 3 : draw | 0x25000000;
  }
  if (host.stream(opcode, words, mix(thread()) % sizeof words)) atomicAdd(accepted, 1u);
}

constexpr int kAssertionLine = __LINE__ + 2;
__global__ void assert_not_200(Client host, unsigned* passed) {
  if (!ROCALLOC_ASSERT(host, thread() % 1000 != 200)) return;
  atomicAdd(passed, 1u);
}

__global__ void read_clocks(Client host, u64* out) {
  out[0] = host.steady_ns();
  out[1] = host.time_ns();
}

template <class Clock>
u64 now() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

}  // namespace

TEST_CASE(malformed_messages_to_a_service_are_refused) {
  namespace rpc = rocalloc::detail::rpc;
  Server server;
  for (const unsigned opcode : {rpc::kPrint, rpc::kRead, rpc::kWrite}) {
    const check::Buffer<unsigned> accepted(1);
    launch(send_noise, 1024, server.client(), opcode, accepted.data());
    CHECK_THROWS(server.wait(), "the first of 1024 failed calls");
    CHECK_EQ(accepted.to_host()[0], 0);
  }
}

TEST_CASE(a_failed_assertion_names_its_file_line_and_thread) {
  const Captured errors(STDERR_FILENO);
  Server server;
  const check::Buffer<unsigned> passed(1);
  launch(assert_not_200, 256, server.client(), passed.data());
  const std::string report = std::string(__FILE__) + ":" + std::to_string(kAssertionLine) +
                             ": block (1, 0, 0), thread (72, 0, 0): assertion "
                             "`thread() % 1000 != 200` failed";
  CHECK_THROWS(server.wait(), report);
  CHECK_EQ(errors.contents(), report + "\n");
  CHECK_EQ(passed.to_host()[0], 255);
}

TEST_CASE(an_error_that_nobody_collects_is_printed) {
  const Captured errors(STDERR_FILENO);
  const check::Buffer<int> result(1);
  {
    const Server server;
    launch(print_badly, 1, server.client(), 1, result.data());
  }
  CHECK(errors.contents().find("too few arguments") != std::string::npos);
}

TEST_CASE(a_kernel_reads_the_hosts_clocks) {
  using std::chrono::steady_clock;
  using std::chrono::system_clock;
  Server server;
  const check::Buffer<u64> out(2);
  const u64 before[] = {now<steady_clock>(), now<system_clock>()};
  launch(read_clocks, 1, server.client(), out.data());
  const auto times = out.to_host();
  CHECK(before[0] <= times[0] && times[0] <= now<steady_clock>());
  CHECK(before[1] <= times[1] && times[1] <= now<system_clock>());
}

namespace {

constexpr unsigned kShare = 1500;

__global__ void copy_file(Client host, File from, File to, char* room, CallStatus* statuses) {
  char* const mine = room + thread() * kShare;
  const auto got = host.read(from, mine, kShare, thread() * kShare);
  statuses[thread()] = got ? host.write(to, mine, got.value, thread() * kShare).status : got.status;
}

__global__ void copy_in_order(Client host, File from, File to) {
  char piece[7];
  while (const std::size_t bytes = host.read(from, piece, sizeof piece).value) {
    host.write(to, piece, bytes);
    host.fprintf(to, "|%zu|", bytes);
  }
}

}  // namespace

TEST_CASE(threads_copy_their_shares_of_a_file) {
  const unsigned threads = scaled(256, 8192);
  std::string contents((threads - 3) * kShare - 77, '\0');
  for (unsigned i = 0; i < contents.size(); ++i) contents[i] = char(mix(i));
  const TemporaryFile source;
  const TemporaryFile target;
  CHECK_EQ(write(source.descriptor(), contents.data(), contents.size()), contents.size());

  const OrderChecked checked;
  Server server;
  const check::Buffer<char> room(threads * kShare);
  const check::Buffer<CallStatus> statuses(threads);
  launch(copy_file, threads, server.client(), server.share(source.descriptor()),
         server.share(target.descriptor()), room.data(), statuses.data());
  server.wait();
  CHECK(statuses.to_host() == std::vector<CallStatus>(threads, CallStatus::ok));
  CHECK(target.contents() == contents);
}

TEST_CASE(a_pipe_is_read_to_its_end_after_the_host_has_closed_it) {
  int ends[2];
  CHECK_EQ(pipe(ends), 0);
  CHECK_EQ(write(ends[1], "0123456789", 10), 10);
  Server server;
  const File from = server.share(ends[0]);
  close(ends[0]);
  close(ends[1]);
  const TemporaryFile target;
  launch(copy_in_order, 1, server.client(), from, server.share(target.descriptor()));
  server.wait();
  CHECK_EQ(target.contents(), "0123456|7|789|3|");
}

TEST_CASE(a_kernel_reaches_only_shared_files_in_the_way_they_were_opened) {
  rocalloc::ServerOptions small;
  small.max_message_bytes = kShare - 1;
  Server strict(small);
  Server server;
  const check::Buffer<char> room(kShare);
  const check::Buffer<CallStatus> status(1);
  const auto copy = [&](Server& through, File from, File to) {
    launch(copy_file, 1, through.client(), from, to, room.data(), status.data());
    CHECK(status.to_host()[0] == CallStatus::handler_failed);
    through.wait();
  };
  const int zeroes = open("/dev/zero", O_RDONLY);
  const File read_only = server.share(zeroes);
  CHECK_THROWS(copy(server, read_only, read_only), "write to file 3 failed: Bad file descriptor");
  CHECK_THROWS(copy(strict, strict.share(zeroes), File::out), "asked to read 1500 bytes");
  server.unshare(read_only);
  CHECK_THROWS(copy(server, read_only, File::out), "file 3, which the host has not shared");
  CHECK_THROWS(server.unshare(read_only), "not one that share() gave");
  CHECK_THROWS(server.share(-1), "cannot share file descriptor -1");
  close(zeroes);
}
