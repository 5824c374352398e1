// A program on its way to being run: a list of tasks over buffers that have no addresses yet.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/program/internal/native/loops.h"
#include "aleator/dispatch/program/internal/native/noise.h"

namespace aleator::internal {

// A tensor, as a part of a buffer. All in elements.
struct View {
  int64_t buffer = -1;
  int64_t offset = 0;
  c10::DimVector sizes;
  c10::DimVector strides;
  at::ScalarType dtype = at::kFloat;

  int64_t dim() const { return std::ssize(sizes); }
  int64_t numel() const { return c10::multiply_integers(sizes); }
  bool is_contiguous() const;
  // As torch's. It must broadcast.
  View expanded(at::IntArrayRef shape) const;
  View unsqueezed(int64_t dim) const;
  View narrowed(int64_t dim, int64_t start, int64_t length) const;
};

struct Buffer {
  int64_t bytes = 0;
  at::Device device = at::kCPU;
  // Defined for an input or a constant, which stays where it lies.
  at::Tensor fixed;
  bool is_input = false;
};

// A loop, perhaps within loops over outer dimensions; or a call of libtorch.
struct Task {
  struct Place {
    int64_t buffer = -1;
    int64_t byte = 0;
  };
  struct Outer {
    int64_t size;
    // In bytes.
    std::array<int64_t, 4> strides;
  };

  Loop loop;
  std::array<Place, 4> places;
  c10::SmallVector<Outer, 1> outer;
  const Instruction* call = nullptr;
  c10::SmallVector<int64_t, 3> reads;
  c10::SmallVector<int64_t, 1> writes;
  // Whether it must run each time, even on the same inputs, as a random call must.
  bool has_effects = false;
  // Whether it fills its result's whole buffer with consecutive bytes of another.
  bool is_plain_copy = false;
};

class Schedule {
 public:
  View temporary(at::IntArrayRef sizes, at::ScalarType dtype);
  View number(const at::Scalar& value, at::ScalarType dtype);
  // `view` itself if it has this dtype, and otherwise a converted copy.
  View as_type(const View& view, at::ScalarType dtype);

  void copy(const View& result, const View& source);
  // The operands have the type that it computes in, but for its condition. They broadcast.
  void map(const Elementwise& formula, const View& result, c10::ArrayRef<View> operands);
  View map(std::string_view name, const View& result, c10::ArrayRef<View> operands);
  // A loop along `dim` for each index of the other dimensions, on which the views agree. The first
  // is the result, and `counted` is the one whose length the loop has.
  Task& along(Kernel kernel, c10::ArrayRef<View> views, int64_t dim, size_t counted);
  // `result` has the size 1 in the dimensions to reduce.
  void reduce(Row row, const View& result, const View& source);

  std::vector<Buffer> buffers;
  std::vector<Task> tasks;
  // Of each slot of the code.
  std::vector<View> views;

 private:
  Task& add_loop(c10::ArrayRef<View> arrays, std::optional<int64_t> row_dim);

  absl::flat_hash_map<std::tuple<int, bool, int64_t>, View> numbers_;
};

// Turns each small instruction that has a loop into loops, and any other into a call.
// `inputs` are where the code's inputs lie.
Schedule lower(const Code& code, const std::vector<at::Tensor>& inputs, const Noise& noise,
               bool uses_loops);

}  // namespace aleator::internal
