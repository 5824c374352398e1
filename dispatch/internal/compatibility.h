// Everything that differs between the versions of libtorch that Aleator builds with.
#pragma once

#include <torch/csrc/autograd/function.h>
#include <torch/version.h>

#include <map>
#include <string>

#if __has_include(<ATen/accelerator/Graph.h>)
#include <ATen/DeviceAccelerator.h>
#include <ATen/accelerator/Graph.h>
#endif

#if __has_include(<caffe2/core/common.h>)
#include <caffe2/core/common.h>
#else
// The library has it, though its header is not installed.
namespace caffe2 {
TORCH_API const std::map<std::string, std::string>& GetBuildOptions();
}
#endif

namespace aleator::internal {

// Whether `table.index({z})` leaves a batched 0-dim `z` to the operator, and does not read it.
inline constexpr bool kIndexesByBatchedScalars = TORCH_VERSION_MINOR >= 11;
// Whether `clamp` can be differentiated where a bound has more elements than the input.
// It cannot in 2.11, and can in 2.14.
inline constexpr bool kClampBroadcastsBounds = TORCH_VERSION_MINOR >= 14;

using NodePtr = decltype(torch::autograd::Edge::function);

template <class Kind, class... Arguments>
auto make_node(Arguments&&... arguments) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Kind>) {
    return c10::make_intrusive<Kind>(std::forward<Arguments>(arguments)...);
  } else {
    return std::make_shared<Kind>(std::forward<Arguments>(arguments)...);
  }
}

// Declares that `node` takes the gradient of a wrapper with these options and sizes.
template <class Node>
void expect_gradient(Node& node, const at::TensorOptions& options, c10::SymIntArrayRef sizes) {
  if constexpr (requires { node.add_input_metadata(options, sizes, false, false); }) {
    node.add_input_metadata(options, sizes, /*is_tensor_subclass=*/true, /*is_nested=*/false);
  } else {
    node.add_input_metadata(options, sizes, /*is_tensor_subclass=*/true, /*is_nested=*/false,
                            options.dtype().toScalarType());
  }
}

// torch's graph of an accelerator's kernels, which older versions lack.
class AcceleratorGraph {
#if __has_include(<ATen/accelerator/Graph.h>)
 public:
  static bool exists_for(at::Device device) {
    return at::has_graph_impl(device.type()) && at::accelerator::getAccelerator() == device.type();
  }
  void capture(const std::function<void()>& launch) {
    // Other threads, such as a data loader's, may go on using the device.
    graph_.capture_begin({0, 0}, at::GraphCaptureMode::ThreadLocal);
    try {
      launch();
    } catch (...) {
      graph_.capture_end();
      throw;
    }
    graph_.capture_end();
  }
  void replay() { graph_.replay(); }

 private:
  at::accelerator::Graph graph_;
#else
 public:
  static bool exists_for(at::Device /*device*/) { return false; }
  void capture(const std::function<void()>& /*launch*/) {}
  void replay() {}
#endif
};

}  // namespace aleator::internal
