// What follows from the settings.
#pragma once

#include "control.h"

namespace rocalloc::detail::emulator {

inline u32 wave_size(Mode mode) { return mode == Mode::amd_wave64 ? 64 : 32; }

inline u32 resident_waves(const Settings& settings) {
  return (settings.resident_threads - 1) / wave_size(settings.mode) + 1;
}

struct LaunchSettings {
  Settings settings;
  u64 number;  // of launches since the settings were chosen
};
LaunchSettings settings_for_next_launch();

// configure(), but for the clock.
void replace_settings(const Settings& settings);

}  // namespace rocalloc::detail::emulator
