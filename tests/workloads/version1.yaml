# Every key of version 1. A later rocalloc must read this file as this one does.
version: 1
name: pinned
seed: 7
threads: 300
block: 96
heap: {initial: 4 MiB, limit: 16 MiB}
phases:
  - alloc: {size: {min: 16, max: 4 KiB, distribution: log_uniform}, per_thread: 2}
  - alloc: {size: {weights: {16: 900, 4 KiB: 30}}, active: 0.5, zero: true}
  - alloc: {size: {min: 1, max: 1kB}, align: 128, active: 0.25}
  - free: {fraction: 0.5, by: other}
  - churn: {size: [16, 48, 512], rounds: 3, active: 0.7}
  - realloc: {size: 256, fraction: 0.25}
  - rpc: {rounds: 2, active: 0.5}
  - free
  - alloc: {size: 64K, until_full: true}
  - free: {by: owner}
  - trim
