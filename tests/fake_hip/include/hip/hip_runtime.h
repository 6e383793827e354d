// Stands in for HIP's own header on NVIDIA.
#pragma once

#include "hip_version.h"

#ifndef __HIP_PLATFORM_NVIDIA__
#define __HIP_PLATFORM_NVIDIA__
#endif

// Neither of these means that the GPU is AMD's.
#define __HIPCC__
#ifdef __CUDA_ARCH__
#define __HIP_DEVICE_COMPILE__ 1
#endif

#include "nvidia_detail/nvidia_hip_runtime.h"
