#include "aleator/stochastic/internal/cpu/densities.h"

#include <ATen/ExpandUtils.h>
#include <c10/util/accumulate.h>

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/dispatch/internal/memory.h"
#include "aleator/stochastic/distributions/internal/numerics.h"
#include "aleator/stochastic/distributions/normal.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/stochastic/internal/cpu/fused.h"
#include "aleator/stochastic/internal/links/conditional.h"
#include "aleator/wrapper/tracked/interface/tensors.h"

namespace aleator::internal::cpu {
namespace {

// Past this, torch's vectorised and threaded operators are faster.
constexpr double kMostTerms = 1 << 18;

// How some physical tensors broadcast: over all their plates, then their logical dimensions.
class Broadcast {
 public:
  Broadcast(const PlateSet& plates, at::IntArrayRef shape) : sizes_(plates.sizes(shape)) {}

  // Its sizes, with 1 for each dimension that it lacks.
  c10::DimVector sizes_of(const at::Tensor& t, const PlateSet& plates) const {
    c10::DimVector sizes;
    for (const Plate& plate : plates)
      sizes.push_back(plates_of(t).contains(plate) ? plate.size() : 1);
    sizes.resize(sizes_.size() - t.dim(), 1);
    sizes.append(t.sizes().begin(), t.sizes().end());
    return sizes;
  }

  // Visits every element, with its offset in a contiguous tensor of each of these sizes.
  template <class Visit>
  void for_each(const std::array<c10::DimVector, 4>& shapes, Visit visit) const {
    c10::SmallVector<Dimension, 5> dims;
    Offsets steps = {1, 1, 1, 1};
    for (size_t dim = sizes_.size(); dim-- > 0;) {
      Dimension& next = dims.emplace_back(Dimension{sizes_[dim]});
      for (size_t i = 0; i < 4; ++i)
        next.strides[i] = shapes[i][dim] == 1 ? 0 : std::exchange(steps[i], steps[i] * sizes_[dim]);
    }
    // The longest goes innermost.
    std::ranges::stable_sort(dims, std::less(), &Dimension::size);
    if (dims.empty()) dims.push_back({1});
    visit_from(dims, {}, visit);
  }

 private:
  using Offsets = std::array<int64_t, 4>;
  struct Dimension {
    int64_t size;
    Offsets strides;
  };

  template <class Visit>
  static void visit_from(c10::ArrayRef<Dimension> dims, Offsets at, Visit& visit) {
    const Dimension dim = dims[0];
    const auto each = [&](auto use) {
      for (int64_t index = 0; index < dim.size; ++index) {
        use(at);
        at = {at[0] + dim.strides[0], at[1] + dim.strides[1], at[2] + dim.strides[2],
              at[3] + dim.strides[3]};
      }
    };
    if (dims.size() == 1) return each([&](const Offsets& o) { visit(o[0], o[1], o[2], o[3]); });
    each([&](const Offsets& offsets) { visit_from(dims.slice(1), offsets, visit); });
  }

  c10::DimVector sizes_;
};

// In order, and in double.
std::vector<double> numbers_in(const at::Tensor& t) {
  std::vector<double> numbers(t.numel());
  with_numbers(readable(t),
               [&](const auto* first) { std::copy_n(first, t.numel(), numbers.begin()); });
  return numbers;
}

// The inputs are the value, the mean and the scale.
struct NormalDensity {
  at::Tensor forward(c10::ArrayRef<at::Tensor> inputs) const {
    const std::vector<double> x = numbers_in(inputs[0]);
    if (!std::ranges::all_of(x, [](double number) { return std::isfinite(number); })) return {};
    const std::vector<double> mean = numbers_in(inputs[1]);
    std::vector<double> inverse = numbers_in(inputs[2]);
    std::vector<double> offset(inverse.size());
    for (size_t i = 0; i < inverse.size(); ++i) {
      offset[i] = -std::log(inverse[i]) - kLog2Pi / 2;
      inverse[i] = 1 / inverse[i];
    }
    std::vector<double> totals(c10::multiply_integers(result));
    broadcast.for_each(shapes, [&](int64_t i, int64_t j, int64_t k, int64_t out) {
      const double z = (x[i] - mean[j]) * inverse[k];
      totals[out] += offset[k] - z * z / 2;
    });
    return tensor_of(totals, result, inputs[0].scalar_type());
  }

  std::vector<at::Tensor> gradients(const at::Tensor& gradient, c10::ArrayRef<at::Tensor> inputs,
                                    c10::ArrayRef<bool> wanted) const {
    const std::vector<double> weights = numbers_in(gradient);
    const std::vector<double> x = numbers_in(inputs[0]);
    const std::vector<double> mean = numbers_in(inputs[1]);
    std::vector<double> inverse = numbers_in(inputs[2]);
    for (double& scale : inverse) scale = 1 / scale;
    std::array sums = {std::vector<double>(x.size()), std::vector<double>(mean.size()),
                       std::vector<double>(inverse.size())};
    broadcast.for_each(shapes, [&](int64_t i, int64_t j, int64_t k, int64_t out) {
      const double z = (x[i] - mean[j]) * inverse[k];
      const double weight = weights[out] * inverse[k];
      sums[0][i] -= weight * z;
      sums[1][j] += weight * z;
      sums[2][k] += weight * (z * z - 1);
    });
    std::vector<at::Tensor> gradients(3);
    for (size_t i = 0; i < 3; ++i) {
      if (wanted[i]) gradients[i] = tensor_of(sums[i], inputs[i].sizes(), inputs[i].scalar_type());
    }
    return gradients;
  }

  at::Tensor by_operators(c10::ArrayRef<at::Tensor> inputs) const {
    const NoValidation checked;
    return Normal(inputs[1].reshape(shapes[1]), inputs[2].reshape(shapes[2]))
        .log_prob(inputs[0].reshape(shapes[0]))
        .sum_to_size(shapes[3])
        .reshape(result);
  }

  Broadcast broadcast;
  // Of the inputs and the result, lined up.
  std::array<c10::DimVector, 4> shapes;
  c10::DimVector result;
};

at::Tensor normal_log_prob(c10::ArrayRef<at::Tensor> tensors, const PlateSet& plates) {
  c10::DimVector shape;
  c10::SmallVector<at::Tensor, 3> inputs;
  for (const at::Tensor& t : tensors) {
    if (!can_read(physical_of(t)) || t.dtype() != tensors[0].dtype() ||
        !at::are_expandable(shape, t.sizes()))
      return {};
    shape = at::infer_size_dimvector(shape, t.sizes());
    inputs.push_back(physical_of(t));
  }
  const double terms = plates.count() * static_cast<double>(c10::multiply_integers(shape));
  if (terms == 0 || terms > kMostTerms || !FastPathScope::take(FastPath::kDensity)) return {};
  const auto density = std::make_shared<NormalDensity>(Broadcast(plates, shape));
  for (size_t i = 0; i < 3; ++i)
    density->shapes[i] = density->broadcast.sizes_of(tensors[i], plates);
  density->shapes[3] = density->result = plates.sizes();
  density->shapes[3].append(shape.size(), 1);
  at::Tensor result = density->forward(inputs);
  if (!result.defined()) return result;
  // The operators would keep none of them, so the caller may fill a buffer again.
  for (at::Tensor& input : inputs)
    input = input.is_contiguous() || input.requires_grad() ? clone(input) : readable(input);
  set_fused_history(result, inputs,
                    {std::bind_front(&NormalDensity::gradients, density),
                     std::bind_front(&NormalDensity::by_operators, density)});
  return result;
}

// One look-up in the table, which no sample has to copy.
at::Tensor class_log_prob(const ClassProbabilities& table, const at::Tensor& value,
                          const PlateSet& plates) {
  const at::Tensor& classes = physical_of(value);
  const at::Tensor normalised = table.normalised();
  if (value.dim() > 0 || normalised.dim() > 1 || classes.scalar_type() != at::kLong ||
      !is_plain_memory(classes) || !can_read(physical_of(normalised)) ||
      plates.count() > kMostTerms || !FastPathScope::take(FastPath::kDensity)) {
    return {};
  }
  const at::Tensor in_order = classes.contiguous();
  const auto* given = in_order.const_data_ptr<int64_t>();
  const auto is_class = [&](int64_t k) { return k >= 0 && k < table.classes(); };
  if (!std::all_of(given, given + classes.numel(), is_class)) return {};
  const Rows rows = rows_within(plates, plates_of(normalised));
  const Rows values = rows_within(plates, plates_of(value));
  const at::Tensor places = empty(plates.sizes(), at::kLong);
  auto* place = places.mutable_data_ptr<int64_t>();
  for (int64_t i = 0; i < places.numel(); ++i)
    place[i] = rows[i] * table.classes() + given[values[i]];
  return physical_of(table.log_p()).take(places);
}

}  // namespace

at::Tensor total_log_prob(const Distribution& distribution, const at::Tensor& value) {
  const bool is_normal = distribution.kernel() == Distribution::Kernel::kNormal;
  const ClassProbabilities* table = distribution.kernel() == Distribution::Kernel::kClasses
                                        ? distribution.class_table()
                                        : nullptr;
  if ((!is_normal && table == nullptr) || has_tangents()) return {};
  std::vector<at::Tensor> tensors = distribution.parameters();
  tensors.insert(tensors.begin(), value);
  const TensorLock lock(tensors);
  PlateSet plates;
  Dependence dependence;
  for (const at::Tensor& t : tensors) {
    for (const Plate& plate : plates_of(t)) {
      if (has_ancestor(plate)) return {};
    }
    plates.add(plates_of(t), "observe");
    dependence.add(dependence_of(t));
  }
  check_plates(dependence, plates, "observe");
  if (plates.count() == 0) return {};
  at::Tensor total =
      is_normal ? normal_log_prob(tensors, plates) : class_log_prob(*table, value, plates);
  return total.defined() ? make_tracked(std::move(total), plates, std::move(dependence)) : total;
}

}  // namespace aleator::internal::cpu
