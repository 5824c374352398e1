#include "aleator/stochastic/estimator_tools.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/where.h>

#include "aleator/stochastic/internal/links/lanes.h"
#include "aleator/stochastic/internal/record/autograd_graph.h"

namespace aleator::ext {

using namespace internal;

int64_t at_least(int64_t least, std::string_view estimator, std::string_view option,
                 int64_t count) {
  TORCH_CHECK(count >= least, estimator, ": ", option, " must be at least ", least, ", but is ",
              count);
  return count;
}

double positive(std::string_view estimator, std::string_view option, double number) {
  TORCH_CHECK(number > 0 && std::isfinite(number), estimator, ": ", option,
              " must be positive and finite, but is ", number);
  return number;
}

double not_negative(std::string_view estimator, std::string_view option, double number) {
  TORCH_CHECK(number >= 0 && std::isfinite(number), estimator, ": ", option,
              " must be finite and not negative, but is ", number);
  return number;
}

void check_successors(const Site& site, std::string_view estimator, const at::Tensor& counts) {
  const Range countable{-kInf,
                        2 / epsilon_of(counts.scalar_type()),
                        true,
                        false,
                        false,
                        "be small enough for its dtype to hold the next one; give the parameter a "
                        "wider dtype, or draw with ScoreFunction or Smoothed"};
  validate(c10::str("sample '", site.name(), "'"), c10::str("a count under ", estimator), counts,
           countable);
}

bool known_finite(const at::Tensor& t) { return on_host_in(t, kFinite); }

void check_fixed_support(const Site& site, std::string_view estimator) {
  TORCH_CHECK(!site.distribution().has_moving_support(), "sample '", site.name(), "': ", estimator,
              " would be biased, because the support of this ", site.distribution().name(),
              " moves with its parameters; ",
              site.distribution().has_rsample()
                  ? "use Pathwise"
                  : "draw its parts one by one, as a mixture's component and then a value from "
                    "that, the continuous ones with Pathwise");
}

void check_extra_backward(const at::Tensor& root, const at::Tensor& leaf, const std::string& draw,
                          std::string_view estimator, std::string_view way_out) {
  TORCH_CHECK(!would_mislead_a_node(root, leaf), "sample '", draw, "': ", estimator,
              " runs a backward pass of its own through the model, which ",
              "DistributedDataParallel(static_graph=True) would take for the step's; ", way_out);
}

std::vector<at::Tensor> differentiable_gradients(const std::vector<at::Tensor>& roots,
                                                 const std::vector<at::Tensor>& leaves,
                                                 const std::vector<at::Tensor>& seeds) {
  return roots.empty() ? std::vector<at::Tensor>(leaves.size())
                       : gradients_with_graph(roots, leaves, seeds);
}

at::Tensor masked(const at::Tensor& t, const at::Tensor& mask) {
  if (!mask.defined()) return t;
  // A plain number takes the mask's device.
  const bool follows = t.is_cpu() && plates_of(t).empty();
  return follows ? at::where(mask, t.to(mask.device()), 0) : at::where(mask.to(t.device()), t, 0);
}

at::Tensor main_path(const at::Tensor& t) { return on_main_path(t); }

at::Tensor sums_to_go(const at::Tensor& terms, const at::Tensor& carry) {
  TORCH_CHECK(terms.defined() && terms.dim() > 0,
              "sums_to_go: terms must have a last dimension, of steps");
  if (terms.size(-1) == 1 && !carry.defined()) return terms;
  Dependence dependence = dependence_of(terms);
  dependence.add(dependence_of(carry));
  PlateSet plates = plates_of(terms);
  plates.add(plates_of(carry), "backward");
  at::Tensor sums = spread(terms, plates);
  if (carry.defined()) {
    at::Tensor factors = spread(carry, plates).to(sums.scalar_type()).expand(sums.sizes());
    // Each round doubles the number of steps that a sum covers.
    for (int64_t reach = 1; reach < sums.size(-1); reach *= 2) {
      sums = sums.addcmul(factors, at::constant_pad_nd(sums, {-reach, reach}));
      factors = factors.mul(at::constant_pad_nd(factors, {-reach, reach}));
    }
  } else {
    sums = sums.flip(-1).cumsum(-1).flip(-1);
  }
  return plates.empty() && dependence.empty()
             ? sums
             : make_tracked(std::move(sums), plates, std::move(dependence));
}

}  // namespace aleator::ext
