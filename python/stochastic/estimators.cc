#include "aleator/stochastic/estimators/estimators.h"

#include <pybind11/functional.h>

#include "python/held.h"
#include "python/stochastic/tensor_argument.h"
#include "python/stochastic/torch_distribution.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

template <class Kind>
py::class_<Kind, Estimator> estimator_class(py::module_& module, const char* name,
                                            const char* doc) {
  return {module, name, doc, py::is_final()};
}

template <class Kind>
void bind_sampling(py::module_& module, const char* name, const char* doc) {
  estimator_class<Kind>(module, name, doc)
      .def(py::init<int64_t>(), "samples"_a = typename Kind::Options().samples);
}

template <class Kind>
void bind_networked(py::module_& module, const char* name, const char* doc) {
  const typename Kind::Options defaults;
  estimator_class<Kind>(module, name, doc)
      .def(py::init([](int64_t samples, int64_t hidden, double rate) {
             return Kind({samples, hidden, rate});
           }),
           "samples"_a = defaults.samples, py::kw_only(), "hidden"_a = defaults.hidden,
           "learning_rate"_a = defaults.learning_rate);
}

template <class Kind>
void bind_relaxation(py::module_& module, const char* name, const char* doc) {
  const typename Kind::Options defaults;
  estimator_class<Kind>(module, name, doc)
      .def(py::init([](double temperature, bool hard, int64_t samples, double rate, double least) {
             return Kind({temperature, hard, samples, rate, least});
           }),
           "temperature"_a = defaults.temperature, "hard"_a = defaults.hard, py::kw_only(),
           "samples"_a = defaults.samples, "anneal_rate"_a = defaults.anneal_rate,
           "min_temperature"_a = defaults.min_temperature);
}

void bind_baselines(py::module_& module) {
  py::class_<NoBaseline, Baseline>(module, "NoBaseline", "Subtracts nothing.").def(py::init<>());
  py::class_<LeaveOneOut, Baseline>(
      module, "LeaveOneOut",
      "The mean cost of the other indices of the plate `over`: RLOO.\n\nWithout one, of the other "
      "samples, or else particles.")
      .def(py::init([](const std::optional<Plate>& over) {
             return over ? LeaveOneOut(*over) : LeaveOneOut();
           }),
           "over"_a = py::none());
  py::class_<Standardized, Baseline>(
      module, "Standardized",
      "GRPO's advantage, (cost - mean) / (std + 1e-4) across the plate `over`. Biased.")
      .def(py::init<const Plate&>(), "over"_a);
  const Critic::Options critic;
  py::class_<Critic, Baseline>(module, "Critic",
                               "A baseline from `value`, your prediction of the cost to go, along "
                               "an ordered plate or a loop of draws of one name. "
                               "Biased unless `discount` and `gae_lambda` are 1.\n\nThe value "
                               "after the last step is `bootstrap`, or 0. An episode also ends "
                               "where it is `terminated`, with nothing to come, or `truncated`, "
                               "with `bootstrap` to come. `value` gets the gradient of "
                               "`loss_weight` times its squared error.")
      .def(py::init([](const py::object& value, double discount, double gae_lambda,
                       const py::object& bootstrap, double loss_weight,
                       const py::object& terminated, const py::object& truncated) {
             return Critic(tensor_from(value, "Critic: value"),
                           {discount, gae_lambda, tensor_from(bootstrap, "Critic: bootstrap"),
                            loss_weight, tensor_from(terminated, "Critic: terminated"),
                            tensor_from(truncated, "Critic: truncated")});
           }),
           "value"_a, "discount"_a = critic.discount, "gae_lambda"_a = critic.gae_lambda,
           "bootstrap"_a = py::none(), "loss_weight"_a = critic.loss_weight, py::kw_only(),
           "terminated"_a = py::none(), "truncated"_a = py::none());
  py::class_<MovingAverage, Baseline>(
      module, "MovingAverage", "An average of earlier steps' costs. Make it outside the loop.")
      .def(py::init<double>(), "decay"_a = MovingAverage::Options().decay);
  const Learned::Options defaults;
  py::class_<Learned, Baseline>(
      module, "Learned",
      "Learns to predict the cost. Make it outside the loop.\n\nWithout "
      "a `network`, it has a small one that trains itself. Yours gets "
      "the gradient of its squared error times `loss_weight`, for your optimiser.")
      .def(py::init(
               [](int64_t hidden, double rate) { return Learned(Learned::Options{hidden, rate}); }),
           py::kw_only(), "hidden"_a = defaults.hidden, "learning_rate"_a = defaults.learning_rate)
      .def(py::init([](const py::function& network, double loss_weight) {
             return Learned(
                 [held = HeldObject(network)](const at::Tensor& input) {
                   const py::gil_scoped_acquire lock;
                   return py::module_::import("aleator._host")
                       .attr("call_in_own_dtype")(held.get(), input)
                       .cast<at::Tensor>();
                 },
                 loss_weight);
           }),
           "network"_a, "loss_weight"_a = 1.0)
      .def("given", &Learned::given, "input"_a,
           "The same baseline, with this input in place of the distribution's parameters.");
}

void bind_unbiased(py::module_& module) {
  bind_sampling<Pathwise>(module, "Pathwise",
                          "Differentiates through the draw. Costs must be continuous in it.");
  estimator_class<Enumerate>(module, "Enumerate", "Sums exactly over every joint outcome.")
      .def(py::init<>());
  estimator_class<Marginalize>(module, "Marginalize",
                               "Enumerate's answers by variable elimination: linear in a chain.")
      .def(py::init<>());
  bind_sampling<DoublyReparameterized>(
      module, "DoublyReparameterized",
      "DReG, for a continuous draw and the cost -log_mean_exp(log_weight, plate).");
  estimator_class<ScoreFunction>(module, "ScoreFunction",
                                 "REINFORCE, for any cost and any distribution whose support "
                                 "is fixed.\n\nThe default baseline is leave-one-out where "
                                 "that is possible, and otherwise none.")
      .def(py::init([](int64_t samples, const Baseline* given) {
             return ScoreFunction(samples, given != nullptr ? *given : Baseline());
           }),
           "samples"_a = 1, "baseline"_a = py::none());
  estimator_class<Coupled>(module, "Coupled",
                           "For chains of small choices. Each run has `lanes` alternatives that "
                           "share its noise, each with one draw changed.")
      .def(py::init<int64_t>(), "lanes"_a = Coupled::Options().lanes);
  bind_sampling<Arm>(module, "Arm",
                     "ARM, for binary variables. Each sample is an antithetic pair.");
  bind_sampling<DisArm>(module, "DisArm", "Arm with less variance. Each sample is a pair.");
  bind_sampling<Deduplicated>(module, "Deduplicated",
                              "The score function, with equal samples evaluated once.");
  bind_sampling<Indecater>(module, "Indecater",
                           "Sums over each variable's classes, with the others sampled.");
  bind_sampling<MeasureValued>(
      module, "MeasureValued",
      "Measure-valued derivatives, for finite supports, Poisson and Normal.");
  bind_sampling<UnorderedSet>(module, "UnorderedSet",
                              "Distinct joint outcomes, with weights that add up to 1.");
  bind_sampling<WithoutReplacement>(module, "WithoutReplacement",
                                    "REINFORCE without replacement. UnorderedSet is never worse.");
  bind_sampling<Vimco>(module, "Vimco",
                       "For a multiple of the bound log_mean_exp(log_weight, plate).");
  estimator_class<SumAndSample>(module, "SumAndSample",
                                "Sums the likeliest joint outcomes, and samples the rest.")
      .def(py::init<int64_t, int64_t>(), "summed"_a = 1, "samples"_a = 1);
  estimator_class<ImportanceSampling>(module, "ImportanceSampling",
                                      "Draws from a proposal, which must cover the distribution.")
      .def(py::init([](const py::object& proposal, int64_t samples) {
             return ImportanceSampling(distribution_from(proposal, "ImportanceSampling: proposal"),
                                       samples);
           }),
           "proposal"_a, "samples"_a = 1);
  const StochasticBeamSearch::Options search;
  estimator_class<StochasticBeamSearch>(
      module, "StochasticBeamSearch",
      "Distinct sequences over a graph's draws. Earlier values follow their beams.")
      .def(py::init([](int64_t samples, std::optional<int64_t> end, std::string sequence) {
             return StochasticBeamSearch({samples, end, std::move(sequence)});
           }),
           "samples"_a = search.samples, "end_token"_a = py::none(), py::kw_only(),
           "sequence"_a = search.sequence);

  const Rebar::Options rebar;
  estimator_class<Rebar>(
      module, "Rebar",
      "Uses the cost of a relaxed draw as a control variate. Make it outside the loop.")
      .def(py::init([](int64_t samples, double temperature, double scale, double rate) {
             return Rebar({samples, temperature, scale, rate});
           }),
           "samples"_a = rebar.samples, py::kw_only(), "temperature"_a = rebar.temperature,
           "scale"_a = rebar.scale, "learning_rate"_a = rebar.learning_rate);
  bind_networked<Relax>(module, "Relax",
                        "Trains a control variate for a finite support. Make it outside the loop.");
  bind_networked<Lax>(module, "Lax",
                      "Trains a control variate for a continuous draw. Make it outside the loop.");
}

void bind_biased(py::module_& module) {
  bind_relaxation<GumbelSoftmax>(module, "GumbelSoftmax", "The Concrete relaxation. Biased.");
  bind_relaxation<GumbelSparsemax>(module, "GumbelSparsemax",
                                   "A relaxation with exact zeros. Biased.");
  bind_relaxation<GumbelEntmax>(module, "GumbelEntmax", "A relaxation by 1.5-entmax. Biased.");
  bind_sampling<StraightThrough>(module, "StraightThrough",
                                 "Exact draws, with the gradient of their probabilities. Biased.");
  bind_sampling<Smoothed>(
      module, "Smoothed",
      "For large counts: the exact draw x, with the derivative x * d log(mean). Biased.");
  const ReinMax::Options defaults;
  estimator_class<ReinMax>(module, "ReinMax", "Straight-through to the second order. Biased.")
      .def(py::init(
               [](int64_t samples, double temperature) { return ReinMax({samples, temperature}); }),
           "samples"_a = defaults.samples, py::kw_only(), "temperature"_a = defaults.temperature);
}

}  // namespace

void bind_estimators(py::module_& module) {
  bind_baselines(module);
  bind_unbiased(module);
  bind_biased(module);
}

}  // namespace aleator::python
