# Fills the heap, leaves scattered survivors, and sees how much of it other sizes can still use.
version: 1
name: fragmentation
threads: 4096
heap: {initial: 0, limit: 64 MiB}
phases:
  - alloc: {size: {min: 64, max: 2 KiB, distribution: log_uniform}, until_full: true}
  - free: {fraction: 0.9, by: other}
  - alloc: {size: [128, 1 KiB], until_full: true}
  - free: {fraction: 0.995}
  - alloc: {size: 8 KiB, until_full: true}
  - free
  - trim
