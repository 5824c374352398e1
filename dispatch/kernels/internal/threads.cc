#include "aleator/dispatch/kernels/internal/threads.h"

#include <ATen/EmptyTensor.h>
#include <ATen/TensorIterator.h>

namespace aleator::internal {

// An iterator's threads are libtorch's own, where `parallel_for` would need OpenMP in this build.
// The iterator walks an array of bytes, each of which stands for an equal share of the chunks.
void for_each_chunk(int64_t count, c10::function_ref<void(int64_t)> run) {
  if (count == 1) return run(0);
  constexpr int64_t kShares = 1 << 10;
  static auto* const shares =
      new at::TensorIterator(at::TensorIteratorConfig()
                                 .add_owned_input(at::detail::empty_cpu(kShares, at::kByte))
                                 .build());
  shares->for_each(
      [&](char** data, const int64_t* /*strides*/, int64_t size, int64_t /*rows*/) {
        const int64_t first = data[0] - static_cast<char*>(shares->data_ptr(0));
        for (int64_t i = first * count / kShares; i < (first + size) * count / kShares; ++i) run(i);
      },
      /*grain_size=*/1);
}

}  // namespace aleator::internal
