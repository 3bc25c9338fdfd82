#pragma once

#include "wire.h"

namespace fake {

struct ErrorText {
  u32 code;
  const char* driver_name;
  const char* runtime_name;
  const char* description;
};

inline const ErrorText& error_text(u32 code) {
  static constexpr auto kTexts = std::to_array<ErrorText>({
      {kSuccess, "CUDA_SUCCESS", "cudaSuccess", "no error"},
      {kInvalidValue, "CUDA_ERROR_INVALID_VALUE", "cudaErrorInvalidValue", "invalid argument"},
      {kOutOfMemory, "CUDA_ERROR_OUT_OF_MEMORY", "cudaErrorMemoryAllocation", "out of memory"},
      {kNotInitialized, "CUDA_ERROR_NOT_INITIALIZED", "cudaErrorInitializationError",
       "initialization error"},
      {kNoDevice, "CUDA_ERROR_NO_DEVICE", "cudaErrorNoDevice",
       "no CUDA-capable device is detected"},
      {kInvalidDevice, "CUDA_ERROR_INVALID_DEVICE", "cudaErrorInvalidDevice",
       "invalid device ordinal"},
      {kInvalidImage, "CUDA_ERROR_INVALID_IMAGE", "cudaErrorInvalidKernelImage",
       "device kernel image is invalid"},
      {kInvalidContext, "CUDA_ERROR_INVALID_CONTEXT", "cudaErrorDeviceUninitialized",
       "invalid device context"},
      {kFileNotFound, "CUDA_ERROR_FILE_NOT_FOUND", "cudaErrorFileNotFound", "file not found"},
      {kInvalidHandle, "CUDA_ERROR_INVALID_HANDLE", "cudaErrorInvalidResourceHandle",
       "invalid resource handle"},
      {kNotFound, "CUDA_ERROR_NOT_FOUND", "cudaErrorSymbolNotFound", "named symbol not found"},
      {kIllegalAddress, "CUDA_ERROR_ILLEGAL_ADDRESS", "cudaErrorIllegalAddress",
       "an illegal memory access was encountered"},
      {kAssert, "CUDA_ERROR_ASSERT", "cudaErrorAssert", "device-side assert triggered"},
      {kIllegalInstruction, "CUDA_ERROR_ILLEGAL_INSTRUCTION", "cudaErrorIllegalInstruction",
       "an illegal instruction was encountered"},
      {kMisalignedAddress, "CUDA_ERROR_MISALIGNED_ADDRESS", "cudaErrorMisalignedAddress",
       "misaligned address"},
      {kLaunchFailed, "CUDA_ERROR_LAUNCH_FAILED", "cudaErrorLaunchFailure",
       "unspecified launch failure"},
      {kUnknown, "CUDA_ERROR_UNKNOWN", "cudaErrorUnknown", "unknown error"},
  });
  for (const ErrorText& text : kTexts) {
    if (text.code == code) return text;
  }
  return kTexts.back();
}

}  // namespace fake
