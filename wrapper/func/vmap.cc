#include <torch/csrc/autograd/graph_task.h>

#include "aleator/dispatch/internal/function_scope.h"
#include "aleator/dispatch/internal/scoped_value.h"
#include "aleator/wrapper/func/func.h"
#include "aleator/wrapper/func/internal/mapped.h"
#include "aleator/wrapper/tracked/interface/independent_noise.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator::internal {
namespace {

thread_local PlateSet plates_being_mapped;

// Gives each index noise of its own, as a loop would. Aleator's own functions and a backward pass
// work on physical tensors, where the plate is a dimension already.
class NoiseForEachIndex final : public FunctionObserver {
 public:
  explicit NoiseForEachIndex(const Plate& plate)
      : plate_(plate), noise_(PlateSet().with_new(plate, "vmap")) {}

  Values handle(const Call& call) override {
    const bool is_users =
        functions_.empty() && torch::autograd::get_current_graph_task_id() == home_task_;
    return is_users ? noise_.handle(call) : call.run();
  }

  void begin(const FunctionCall& function) override { functions_.push_back(function.style); }

  void end(c10::ArrayRef<c10::IValue> results, bool failed) override {
    const CallStyle* style = functions_.pop_back_val();
    if (failed || style == nullptr || style->kind != CallKind::kDraw) return;
    TORCH_CHECK(
        with_contexts(plates_of(results[0].toTensor())).contains(plate_),
        "vmap: all the indices would share a graph's draw; make it outside the function, or "
        "compute its distribution from a mapped argument");
  }

 private:
  Plate plate_;
  IndependentNoise noise_;
  c10::SmallVector<const CallStyle*, 4> functions_;
  int home_task_ = torch::autograd::get_current_graph_task_id();
  ModeScope scope_{*this};
};

// For each tensor, the dimension to map over; and their common size.
std::pair<InDims, int64_t> mapped_dims(const FlatArguments& arguments, const InDims& in_dims) {
  TORCH_CHECK(in_dims.empty() || in_dims.size() == arguments.count, "vmap: in_dims has ",
              in_dims.size(), " entries, but there are ", arguments.count,
              " arguments; give each a dimension, or std::nullopt");
  for (size_t place = 0; place < in_dims.size(); ++place) {
    TORCH_CHECK(!in_dims[place] || std::ranges::count(arguments.places, place) > 0,
                "vmap: argument ", place,
                " is no tensor, nor a vector or a tuple of them; give it std::nullopt in in_dims");
  }
  InDims dims;
  std::optional<int64_t> size;
  for (size_t i = 0; const at::Tensor& t : arguments.tensors) {
    const size_t place = arguments.places[i++];
    std::optional<int64_t>& dim = dims.emplace_back(in_dims.empty() ? 0 : in_dims[place]);
    if (!t.defined()) dim.reset();
    if (!dim) continue;
    TORCH_CHECK(*dim >= -t.dim() && *dim < t.dim(), "vmap: argument ", place, " has the shape ",
                t.sizes(), ", and so no dimension ", *dim,
                "; give it another in in_dims, or std::nullopt");
    TORCH_CHECK(size.value_or(t.size(*dim)) == t.size(*dim), "vmap: argument ", place, " has ",
                t.size(*dim), " indices to map over, but an earlier one has ", *size,
                "; give std::nullopt in in_dims for an argument that all indices share");
    size = t.size(*dim);
  }
  TORCH_CHECK(size, "vmap: no tensor is mapped; give some argument a dimension in in_dims");
  return {dims, *size};
}

at::Tensor stacked(const at::Tensor& result, const Plate& plate, int64_t out_dim) {
  if (!result.defined()) return result;
  TORCH_CHECK(out_dim >= -result.dim() - 1 && out_dim <= result.dim(), "vmap: out_dim is ", out_dim,
              ", but a result has the shape ", result.sizes(), "; choose one from ",
              -result.dim() - 1, " to ", result.dim());
  const TensorLock lock(result);
  check_readable(result, "vmap");
  if (!is_bare(plates_of(result).without(plate), dependence_of(result)))
    return reveal(result, plate, out_dim);
  FunctionScope scope("aleator::vmap", result);
  const at::Tensor all = spread(result, PlateSet().with_new(plate, "vmap"));
  return scope.returns(out_dim == 0 ? all : all.movedim(0, out_dim));
}

}  // namespace

const PlateSet& mapped_plates() { return plates_being_mapped; }

std::vector<at::Tensor> run_vmap(FlatFunction f, const FlatArguments& arguments,
                                 const InDims& in_dims, int64_t out_dim) {
  const auto [dims, size] = mapped_dims(arguments, in_dims);
  // Two plates of one name would be taken for a slip.
  const int64_t depth = mapped_plates().size();
  const Plate plate(depth == 0 ? "vmap" : "vmap " + std::to_string(depth + 1), size);
  std::vector<at::Tensor> tensors = arguments.tensors;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (dims[i]) tensors[i] = independent(tensors[i], *dims[i], plate);
  }
  {
    const ScopedValue mapping(plates_being_mapped, mapped_plates().with_new(plate, "vmap"));
    const NoiseForEachIndex noise(plate);
    tensors = f(tensors);
  }
  for (at::Tensor& result : tensors) result = stacked(result, plate, out_dim);
  return tensors;
}

}  // namespace aleator::internal
