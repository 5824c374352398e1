// A program on its way to being run: a list of tasks over buffers that have no addresses yet.
//
// Note [Tasks]
// Nearly every buffer is written once, by one task, and is then a plain value that passes may move,
// compute again or keep in a register. The others are *mutable*, and their tasks keep their order.
// All arrays of a task have one shape, its *domain*, with no dimension of size 1. An operand that
// is broadcast has the stride 0 there, and so has the result of a reduction:
//
//   x[256, 20].sum(1):  domain [256, 20];  result strides [1, 0];  source strides [20, 1].
#pragma once

#include <deque>

#include "aleator/dispatch/program/internal/code.h"
#include "aleator/dispatch/program/internal/native/loops.h"
#include "aleator/dispatch/program/internal/native/view.h"

namespace aleator::internal {

struct Buffer {
  int64_t bytes = 0;
  at::Device device = at::kCPU;
  // Defined for an input or a constant, which stays where it lies.
  at::Tensor fixed;
  bool is_constant = false;
  bool is_mutable = false;
};

// Equal layouts are one object, and equal sizes have one `shape`.
struct Layout {
  c10::DimVector sizes;
  c10::DimVector strides;
  at::ScalarType dtype;
  int32_t number;
  int32_t shape;
  int64_t numel;
};

// A view, in little room.
struct Array {
  int64_t byte() const { return offset * static_cast<int64_t>(c10::elementSize(layout->dtype)); }
  friend bool operator==(const Array&, const Array&) = default;

  int64_t buffer;
  int64_t offset;
  const Layout* layout;
};

struct Task {
  enum class Kind : uint8_t {
    // These five can be fused. A map has a `formula`, and the others a `row`.
    kMap,
    kReduce,
    kGather,
    kDraw,
    kCheck,
    // Any other loop. It goes along the domain's last dimension, which may have the size 1.
    kRow,
    // Its arrays are the call's results, the memories that it writes to, and its arguments.
    kCall,
    // Generated code. `extent` is the kernel's number.
    kFused
  };

  bool can_fuse() const { return kind <= Kind::kCheck; }
  // Whether it keeps its place among other such tasks, and runs even if nothing reads its result.
  bool is_ordered() const { return kind == Kind::kCall || generator != nullptr; }
  bool is_loop_test() const { return call != nullptr && call->op.name == kLoopTest; }
  const Layout& domain() const { return *arrays[0].layout; }
  c10::ArrayRef<Array> results() const { return c10::ArrayRef<Array>(arrays).slice(0, written); }
  c10::ArrayRef<Array> operands() const { return c10::ArrayRef<Array>(arrays).slice(written); }

  Kind kind = Kind::kMap;
  Row row = Row::kSum;
  // How many of the arrays, which come first, it writes to.
  int32_t written = 1;
  // For an index: `Loop::extent`, and the stride of the row that it picks from.
  int32_t extent = 0;
  int32_t stride = 0;
  const Formula* formula = nullptr;
  const Instruction* call = nullptr;
  c10::GeneratorImpl* generator = nullptr;
  c10::SmallVector<Array, 3> arrays;
};

struct Schedule {
  // For each buffer that is not mutable: the place of the task that writes it, or else -1.
  std::vector<int64_t> producers() const;
  // Returns, for each old place and for the end, how many tasks remain before it.
  std::vector<int64_t> remove_dead_tasks();

  std::vector<Buffer> buffers;
  std::vector<Task> tasks;
  std::vector<Array> outputs;
  std::deque<Layout> layouts;
};

}  // namespace aleator::internal
