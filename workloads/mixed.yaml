# A little of everything, on a heap that starts empty and grows while the kernels run.
version: 1
name: mixed
seed: 1
threads: 65536
heap: {initial: 0, limit: 4 GiB}
phases:
  - alloc: {size: {min: 16, max: 4 KiB, distribution: log_uniform}}
  - free: {fraction: 0.5, by: other}
  - churn: {size: [16, 48, 512], rounds: 8, active: 0.7}
  - realloc: {size: 256, fraction: 0.25}
  - free
  - trim
