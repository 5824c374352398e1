#include "aleator/stochastic/internal/inference/unconstrained.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/accumulate.h>
#include <torch/csrc/autograd/autograd.h>

#include <ranges>

#include "aleator/dispatch/internal/host.h"
#include "aleator/stochastic/distributions/transforms.h"
#include "aleator/stochastic/estimator_tools.h"
#include "aleator/stochastic/internal/inference/joint.h"
#include "aleator/stochastic/internal/objective/derivative_limit.h"
#include "aleator/stochastic/internal/record/recorder.h"
#include "aleator/wrapper/tracked/interface/jumps.h"
#include "aleator/wrapper/tracked/tracked.h"

namespace aleator::internal {
namespace {

using Part = Unconstrained::Part;
constexpr const char* kDensity = "LogDensity";

// Gives each continuous draw the image of its part of the vector.
class AtPoint : public Joint {
 public:
  // `numbers_for` returns the flat part of a draw.
  AtPoint(GraphState& graph, std::function<at::Tensor(const Part&)> numbers_for)
      : Joint(graph, kDensity), numbers_for_(std::move(numbers_for)) {}

  at::Tensor handle(const Site& site) override {
    TORCH_CHECK(site.kind() == SiteKind::kDraw || site.kind() == SiteKind::kEvidence,
                "LogDensity: the model calls ", call_named(operation_of(site.state()), site.name()),
                ", which is no part of a density; use sample, observe or factor");
    return Joint::handle(site);
  }

 protected:
  Latent latent_for(const Site& draw) override {
    const Distribution& distribution = draw.distribution();
    if (distribution.support_kind() == SupportKind::kDiscrete) {
      TORCH_CHECK(draw.family().has_enumerate_support(), "LogDensity: the draw '", draw.name(),
                  "' is discrete, and a ", distribution.name(),
                  " cannot be summed out; observe it, or draw it from a Categorical over a range");
      return {};
    }
    const std::shared_ptr<const Transform> map = bijection_of(distribution);
    TORCH_CHECK(map != nullptr, "LogDensity: the draw '", draw.name(), "' is from a ",
                distribution.name(), ", which has no map from the real numbers onto its support; ",
                "use a family of aleator.distributions, or a TransformedDistribution of one");
    const PlateSet data = data_plates_of(draw);
    const Plate* minibatch = data.find(&is_subsampled);
    TORCH_CHECK(minibatch == nullptr, "LogDensity: '", draw.name(),
                "' is drawn for each index of the minibatch ", *minibatch,
                ", but the vector must hold the draws of all the data; give the model all of them");

    const Part part{draw.name(), data.sizes(map->inverse_shape(draw.draw_shape()))};
    const at::Tensor like = distribution.as_value(0.0);
    const at::Tensor numbers =
        hide_dims(numbers_for_(part).view(part.sizes).to(like.device(), like.scalar_type()),
                  {data.begin(), data.end()}, kDensity);
    at::Tensor value = (*map)(numbers);
    const Plate* summed = plates_of(value).find(&is_summed_out);
    TORCH_CHECK(summed == nullptr, "LogDensity: the support of '", draw.name(), "' depends on '",
                summed->name(),
                "', which is summed out; draw it from a fixed support, and rescale the draw");
    at::Tensor log_jacobian = map->log_abs_det_jacobian(numbers, value).sum();
    return {std::move(value), std::move(log_jacobian)};
  }

 private:
  std::function<at::Tensor(const Part&)> numbers_for_;
};

// Keeps the values of the continuous draws, and leaves the evidence out. It stops the model after
// the last of them, since the rest may be large for a batch of points.
class Constraining final : public AtPoint {
 public:
  Constraining(GraphState& graph, std::function<at::Tensor(const Part&)> numbers_for,
               std::optional<Plate> batch, size_t count)
      : AtPoint(graph, std::move(numbers_for)), batch_(std::move(batch)), left_(count) {}

  bool is_done() const { return left_ == 0; }

  at::Tensor handle(const Site& site) override {
    stop_if_done();
    if (site.kind() == SiteKind::kEvidence)
      return site.is_drawn() ? fixed_value(site) : site.value();
    if (site.kind() != SiteKind::kDraw || site.value().defined()) return AtPoint::handle(site);
    const at::Tensor value = latent_for(site).value;
    if (!value.defined()) return AtPoint::handle(site);
    std::vector<Plate> plates;
    if (batch_) plates.push_back(*batch_);
    std::ranges::copy(data_plates_of(site), std::back_inserter(plates));
    values[site.name()].push_back(peek(value, plates).clone(at::MemoryFormat::Contiguous));
    --left_;
    stop_if_done();
    return site.with_value(value).run();
  }

  Graph::Outcomes values;

 private:
  void stop_if_done() const { TORCH_CHECK(!is_done(), "constrain: it has all that it needs"); }

  std::optional<Plate> batch_;
  size_t left_;
};

// Hands out the parts of one vector, to a model that must ask for them as it did at first.
class Parts {
 public:
  Parts(const std::vector<Part>& parts, const at::Tensor& u, at::IntArrayRef lengths)
      : parts_(&parts), pieces_(u.split_with_sizes(lengths)) {}

  at::Tensor operator()(const Part& part) {
    if (next_ == pieces_.size() || part != (*parts_)[next_]) refuse(part.name);
    return pieces_[next_++];
  }
  void check_all_taken() const {
    if (next_ < pieces_.size()) refuse((*parts_)[next_].name);
  }

 private:
  [[noreturn]] static void refuse(const std::string& name) {
    TORCH_CHECK(false, "LogDensity: the model's continuous draws differ from those of its first ",
                "run, at '", name,
                "'; make the same draws in each run, and choose among them with ",
                "where(); for data of another size, make a new LogDensity");
  }

  const std::vector<Part>* parts_;
  std::vector<at::Tensor> pieces_;
  size_t next_ = 0;
};

// A plain scalar in float64. Each term is summed over its plates, by their weights if they have
// any.
at::Tensor total_of_joint(const std::vector<Joint::Term>& terms) {
  at::Tensor total = at::zeros({}, at::kDouble);
  for (const Joint::Term& term : terms) {
    at::Tensor sum = wide(without_dependence(term.log_density));
    for (const Plate& plate : std::views::reverse(plates_of(term.log_density))) {
      sum = is_weighted(plate) ? weighted_mean(sum, plate, kDensity)
                               : reduce(sum, plate, kDensity, &sum_along);
    }
    total = total.add(physical_of(sum).cpu());
  }
  return total;
}

// A number is a constant to autograd, so the density's gradient would lack its part.
void refuse_number(const at::Tensor& read) {
  TORCH_CHECK(!read.requires_grad() || !at::GradMode::is_enabled() || IgnoreJumps::is_on(),
              "LogDensity: the model reads a tensor that needs a gradient as a number, as "
              "math.exp(x) or torch.tensor([x, y]) does, which loses the gradient; use x.exp() or "
              "torch.stack, or detach() a value that is only logged");
}

void run_under(Handler& handler, Graph& graph, Unconstrained::Model model) {
  const Outermost outermost(*state_of(graph), handler, kDensity);
  model(graph);
}

}  // namespace

Unconstrained::Unconstrained(Model model, IsInvalid is_invalid) : is_invalid_(is_invalid) {
  constexpr int kTries = 200;
  const at::NoGradGuard no_grad;
  // Its own, so that making a density takes no random number from the program.
  const at::Generator generator = at::detail::createCPUGenerator(0);
  std::exception_ptr first_error;
  for (int tries = 0; tries < kTries; ++tries) {
    // Many numbers that must all be positive, or all large, would never be so by chance.
    const double spread = std::pow(1.05, tries);
    const at::Tensor centre = at::randn({}, generator, at::kDouble).mul(spread);
    Graph graph;
    std::vector<at::Tensor> pieces;
    AtPoint finder(*state_of(graph), [&](const Part& part) {
      parts_.push_back(part);
      const at::Tensor noise =
          at::randn(c10::multiply_integers(part.sizes), generator, at::kDouble);
      return pieces.emplace_back(tries % 2 == 0 ? noise.mul(spread) : centre.add(noise, 0.1));
    });
    try {
      parts_.clear();
      run_under(finder, graph, model);
      (void)finder.terms();
      lengths_.clear();
      for (const at::Tensor& piece : pieces) lengths_.push_back(piece.numel());
      dimension_ = c10::sum_integers(lengths_);
      check_is_function(model, pieces.empty() ? centre.new_zeros(0) : at::cat(pieces));
      return;
    } catch (const std::exception& error) {
      if (!says_invalid(error)) throw;
      if (!first_error) first_error = host.take_exception();
    }
  }
  std::rethrow_exception(first_error);
}

at::Tensor Unconstrained::total_at(Graph& graph, Model model, const at::Tensor& u) const {
  Parts parts(parts_, u, lengths_);
  AtPoint at_point(*state_of(graph), std::ref(parts));
  run_under(at_point, graph, model);
  parts.check_all_taken();
  return total_of_joint(at_point.terms());
}

void Unconstrained::check_is_function(Model model, const at::Tensor& u) const {
  const c10::InferenceMode differentiable(false);
  const at::AutoGradMode with_gradient(true);
  const ScopedValue no_numbers(on_read, &refuse_number);
  const auto total = [&] {
    Graph graph;
    return total_at(graph, model, u.clone().requires_grad_()).detach();
  };
  // A device may add up in another order each time.
  TORCH_CHECK(total().allclose(total(), /*rtol=*/1e-6, /*atol=*/0, /*equal_nan=*/true),
              "LogDensity: the model gives two densities at one point, as it does with dropout or "
              "torch's own samplers; put its modules in eval mode, and draw with graph.sample");
}

bool Unconstrained::says_invalid(const std::exception& error) const {
  return dynamic_cast<const InvalidArgument*>(&error) != nullptr ||
         dynamic_cast<const c10::LinAlgError*>(&error) != nullptr ||
         (is_invalid_ != nullptr && is_invalid_(error));
}

void Unconstrained::check_vector(const at::Tensor& u, const char* operation,
                                 bool may_be_batch) const {
  TORCH_CHECK(u.defined() && plates_of(u).empty(), operation,
              ": u must be a tensor with no plates");
  TORCH_CHECK(u.is_floating_point() && (may_be_batch ? u.dim() >= 1 : u.dim() == 1) &&
                  u.size(-1) == dimension_,
              operation, ": u must be a floating-point vector of ", dimension_, " elements",
              may_be_batch ? ", or a batch of them" : "", ", but is ", u.scalar_type(),
              " of shape ", u.sizes());
}

void Unconstrained::evaluate(Graph& graph, Model model,
                             const std::vector<at::Tensor>& inputs) const {
  at::Tensor total;
  at::Tensor gradient;
  {
    const at::AutoGradMode with_gradient(true);
    const at::Tensor u = inputs[0].clone().requires_grad_();
    total = total_at(graph, model, u);
    if (total.requires_grad()) {
      host.wait([&] {
        gradient = torch::autograd::grad({total}, {u}, {}, /*retain_graph=*/false,
                                         /*create_graph=*/false, /*allow_unused=*/true)[0];
      });
    }
  }
  inputs[1].copy_(total);
  gradient.defined() ? inputs[2].copy_(gradient) : inputs[2].zero_();
}

std::pair<at::Tensor, at::Tensor> Unconstrained::call(
    const at::Tensor& u, c10::function_ref<void(const std::vector<at::Tensor>&)> step) const {
  check_vector(u, kDensity, /*may_be_batch=*/false);
  if (u.requires_grad() && at::GradMode::is_enabled()) {
    const auto [value, gradient] = call(u.detach(), step);
    return {first_order_only(value.add(gradient_only(u).dot(gradient)),
                             "LogDensity: it has only a first derivative; for a Hessian, take "
                             "differences of its gradient"),
            gradient};
  }
  const c10::InferenceMode differentiable(false);
  const at::NoGradGuard no_grad;
  const at::TensorOptions options = at::device(at::kCPU).dtype(at::kDouble);
  const std::vector<at::Tensor> inputs = {at::empty(dimension_, options).copy_(physical_of(u)),
                                          at::empty({}, options), at::empty(dimension_, options)};
  double& density = *inputs[1].mutable_data_ptr<double>();
  try {
    step(inputs);
  } catch (const std::exception& error) {
    if (!says_invalid(error)) throw;
    (void)host.take_exception();
    density = -kInf;
  }
  if (std::isnan(density) || density == -kInf) {
    density = -kInf;
    inputs[2].zero_();
  }
  return {inputs[1].to(u.device(), u.scalar_type()), inputs[2].to(u.device(), u.scalar_type())};
}

Substitutes Unconstrained::constrain(Model model, const at::Tensor& u) const {
  check_vector(u, "constrain", /*may_be_batch=*/true);
  const at::NoGradGuard no_grad;
  const at::IntArrayRef leading = u.sizes().slice(0, u.dim() - 1);
  Graph graph;
  std::optional<Plate> batch;
  at::Tensor point = physical_of(u).detach();
  if (!leading.empty()) {
    batch = state_of(graph)->plate_of_samples("points", c10::multiply_integers(leading));
    point = hide_dims(point.reshape({batch->size(), dimension_}), *batch, "constrain");
  }
  Parts parts(parts_, point, lengths_);
  Constraining constraining(*state_of(graph), std::ref(parts), batch, parts_.size());
  try {
    run_under(constraining, graph, model);
  } catch (const std::exception& error) {
    if (!constraining.is_done() || host.is_interrupt(error)) throw;
    (void)host.take_exception();
  }
  parts.check_all_taken();
  Substitutes all;
  for (auto& [name, values] : constraining.values) {
    for (at::Tensor& value : values) value = batch ? value.unflatten(0, leading) : value;
    values.size() == 1 ? all[name] = values[0] : all[name] = values;
  }
  return all;
}

}  // namespace aleator::internal
