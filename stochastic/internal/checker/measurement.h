// Runs a model again and again, and keeps the statistics of its gradient.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include "aleator/stochastic/graph.h"
#include "aleator/stochastic/internal/record/graph_state.h"

namespace aleator::internal {

// Running sums of the first four powers of each element's distance from its first value.
class Moments {
 public:
  // Informative runs, to trust a standard error.
  static constexpr double kEnough = 10;

  void add(const at::Tensor& x) {
    if (count_++ == 0) {
      origin_ = x;
      for (at::Tensor& sum : sums_) sum = at::zeros_like(x);
    }
    const at::Tensor distance = x - origin_;
    at::Tensor power = distance;
    for (at::Tensor& sum : sums_) {
      sum.add_(power);
      power = power * distance;
    }
  }

  double count() const { return static_cast<double>(count_); }
  at::Tensor mean() const { return origin_ + raw(1); }
  at::Tensor variance() const { return central_second() * (count() / std::max(1.0, count() - 1)); }
  at::Tensor standard_error() const { return (variance() / count()).sqrt(); }
  // How many runs the variance rests on, in effect.
  at::Tensor informative_runs() const {
    const at::Tensor m = raw(1);
    const at::Tensor fourth = raw(4) - 4 * m * raw(3) + 6 * m.square() * raw(2) - 3 * m.pow(4);
    return (count() * central_second().square() / fourth).nan_to_num(0, 0, 0);
  }

 private:
  at::Tensor raw(size_t power) const { return sums_.at(power - 1) / count(); }
  at::Tensor central_second() const { return (raw(2) - raw(1).square()).clamp_min(0); }

  int64_t count_ = 0;
  at::Tensor origin_;
  std::array<at::Tensor, 4> sums_;
};

// One float64 vector on the CPU.
at::Tensor joined(const std::vector<at::Tensor>& parts);

double seconds_now();

// The message of whatever `action` throws, but for an interrupt; or nullopt. An error that is not
// torch's or ours is also put in `foreign`.
std::optional<std::string> error_of(c10::function_ref<void()> action,
                                    std::exception_ptr* foreign = nullptr);

// Makes a draw in place of the estimator that the model used for it.
using DrawInstead = std::function<Draw(const Site&, const Estimator& used)>;

struct Experiment {
  // For a trial, in which a model that is too large should fail quickly.
  Experiment small() const { return {model, parameters, 1, int64_t{1} << 22}; }
  // Runs the model on a new graph.
  Graph graph_for(const Estimator& estimator, const DrawInstead& draw_instead) const;
  // The same, under this handler unless it is null.
  Graph graph_with(const Estimator& estimator, std::shared_ptr<Handler> handler) const;

  const std::function<void(Graph&, const Estimator&)>* model;
  std::vector<at::Tensor> parameters;
  int64_t particles;
  int64_t max_elements = Graph::Options().max_elements;
};

// The most particles, up to 4,096, with which `run` works, and takes at most a few times as long as
// with one: past that, more runs do as well. It stays within `seconds` too, unless one particle
// takes most of that.
int64_t cheap_particles(c10::function_ref<void(int64_t)> run, double seconds);

struct Measurement {
  // Makes one more graph. `look` sees it once the model has run.
  void run(const Experiment& experiment, c10::function_ref<void(const GraphState&)> look = nullptr);

  // What the model is given; and if not null, what makes each of its draws instead.
  const Estimator* estimator;
  DrawInstead draw_instead;

  // If defined, a matrix whose rows the gradient is also measured along.
  at::Tensor directions;

  const Moments& compared() const { return directions.defined() ? projected : gradient; }
  Moments gradient;
  Moments projected;
  Moments cost;
  std::vector<double> seconds;
  // The first that any of the graphs gave.
  std::string warning;
};

}  // namespace aleator::internal
