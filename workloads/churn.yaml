# Short-lived blocks: each thread allocates, writes, checks and frees in a loop, in a fixed heap.
version: 1
name: churn
threads: 16384
heap: {initial: 512 MiB, limit: 512 MiB}
phases:
  - churn: {size: 64, rounds: 16}
  - churn: {size: {min: 16, max: 512}, rounds: 16}
  - churn:
      size:
        weights: {16: 900, 200: 90, 4 KiB: 9, 96 KiB: 1}
      rounds: 8
