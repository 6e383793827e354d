# Ragged waves: blocks that are no multiple of a wave, few active lanes, a size for each lane.
version: 1
name: divergent
threads: 20000
block: 100
heap: {initial: 0, limit: 4 GiB}
phases:
  - alloc: {size: {min: 1, max: 16 KiB, distribution: log_uniform}, active: 0.3, per_thread: 2}
  - alloc: {size: 48, active: 0.02, zero: true}
  - alloc: {size: [24, 1000], active: 0.1, align: 256}
  - realloc: {size: {min: 1, max: 8 KiB}, fraction: 0.2}
  - free: {fraction: 0.6, by: other}
  - churn: {size: {min: 1, max: 2 KiB}, rounds: 4, active: 0.5}
  - free
