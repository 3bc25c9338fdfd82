#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include "twice.cu"
static void run(const at::Tensor &a) { twice<<<1, 16>>>(a.data_ptr<float>()); }
TORCH_LIBRARY(demo, library) { library.def("twice", run); }
