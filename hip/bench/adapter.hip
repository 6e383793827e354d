// The benchmark program for a user's allocator. The build puts the user's header, which defines
// `Adapter`, ahead of this file.
#include "program.h"

int main(int argc, char** argv) {
  using namespace rocalloc::detail::bench;
  return run_program(argc, argv, common_rows(),
                     {{"adapter", kAdapter, open_arena<ArenaOf<::Adapter>>}});
}
