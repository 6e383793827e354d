# The heap grows from nothing inside one kernel, goes back to the driver, and grows again.
version: 1
name: growth
threads: 16384
heap: {initial: 0, limit: 4 GiB}
phases:
  - alloc: {size: 4 KiB, per_thread: 2}
  - free
  - trim
  - alloc: {size: {min: 64 KiB, max: 4 MiB, distribution: log_uniform}, active: 0.005}
  - free: {by: other}
  - trim
