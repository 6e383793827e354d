# The GPU families that rocalloc builds for. An architecture belongs to the first family whose
# pattern matches its whole name. In a flag, {arch} is that name and {number} is the pattern's group.
- name: AMD CDNA and GCN 5
  backend: hip
  pattern: 'gfx(9[0-9a-f]{2})(?::[a-z]+[+-])*'
  wave_size: 64
  examples: [gfx90a, gfx942, gfx950]
  flags: ["--offload-arch={arch}"]

- name: AMD RDNA
  backend: hip
  pattern: 'gfx(1[0-9]{2}[0-9a-f])(?::[a-z]+[+-])*'
  wave_size: 32
  examples: [gfx1030, gfx1100, gfx1201]
  flags: ["--offload-arch={arch}"]

- name: NVIDIA Volta and later
  backend: cuda
  pattern: 'sm_((?:[7-9][0-9]|[1-9][0-9]{2})[af]?)'
  wave_size: 32
  examples: [sm_80, sm_90, sm_100]
  flags: ["-gencode=arch=compute_{number},code=sm_{number}"]
