#include "aleator/stochastic/estimators/estimators.h"

#include <pybind11/functional.h>

#include "python/held.h"
#include "python/stochastic/tensor_argument.h"
#include "python/stochastic/torch_distribution.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;

template <class Kind>
py::class_<Kind, Estimator> estimator_class(py::module_& module, const char* name) {
  py::class_<Kind, Estimator> kind(module, name, py::is_final());
  kind.def("_become", [](Kind& self, const Kind& other) { self = other; });
  return kind;
}

// Those that have no option, or only `samples`. The others are bound by hand, for their keywords.
void bind_plain(py::module_& module) {
  internal::for_each_estimator([&]<class Kind, internal::Fit>() {
    static const std::string name = name_of_class(typeid(Kind));
    if constexpr (requires(const Kind& kind) { kind.samples(); }) {
      estimator_class<Kind>(module, name.c_str())
          .def(py::init<int64_t>(), "samples"_a = typename Kind::Options().samples);
    } else if constexpr (!requires { typename Kind::Options; }) {
      estimator_class<Kind>(module, name.c_str()).def(py::init<>());
    }
  });
}

template <class Kind>
void bind_networked(py::module_& module, const char* name) {
  const typename Kind::Options defaults;
  estimator_class<Kind>(module, name)
      .def(py::init([](int64_t samples, int64_t hidden, double rate) {
             return Kind({samples, hidden, rate});
           }),
           "samples"_a = defaults.samples, py::kw_only(), "hidden"_a = defaults.hidden,
           "learning_rate"_a = defaults.learning_rate);
}

template <class Kind>
void bind_relaxation(py::module_& module, const char* name) {
  const typename Kind::Options defaults;
  estimator_class<Kind>(module, name)
      .def(py::init([](double temperature, bool hard, int64_t samples, double rate, double least) {
             return Kind({temperature, hard, samples, rate, least});
           }),
           "temperature"_a = defaults.temperature, "hard"_a = defaults.hard, py::kw_only(),
           "samples"_a = defaults.samples, "anneal_rate"_a = defaults.anneal_rate,
           "min_temperature"_a = defaults.min_temperature);
}

void bind_baselines(py::module_& module) {
  py::class_<NoBaseline, Baseline>(module, "NoBaseline").def(py::init<>());
  py::class_<LeaveOneOut, Baseline>(module, "LeaveOneOut")
      .def(py::init([](const std::optional<Plate>& over) {
             return over ? LeaveOneOut(*over) : LeaveOneOut();
           }),
           "over"_a = py::none());
  py::class_<Standardized, Baseline>(module, "Standardized")
      .def(py::init<const Plate&>(), "over"_a);
  py::class_<Advantage, Baseline>(module, "Advantage")
      .def(py::init([](const py::object& advantage) {
             return Advantage(tensor_from(advantage, "Advantage: advantage"));
           }),
           "advantage"_a);
  const Critic::Options critic;
  py::class_<Critic, Baseline>(module, "Critic")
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
  py::class_<MovingAverage, Baseline>(module, "MovingAverage")
      .def(py::init<double>(), "decay"_a = MovingAverage::Options().decay);
  const Learned::Options defaults;
  py::class_<Learned, Baseline>(module, "Learned")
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
      .def("given", &Learned::given, "input"_a);
}

void bind_unbiased(py::module_& module) {
  estimator_class<ScoreFunction>(module, "ScoreFunction")
      .def(py::init([](int64_t samples, const Baseline* given) {
             return ScoreFunction(samples, given != nullptr ? *given : Baseline());
           }),
           "samples"_a = 1, "baseline"_a = py::none());
  estimator_class<Coupled>(module, "Coupled")
      .def(py::init<int64_t>(), "lanes"_a = Coupled::Options().lanes);
  estimator_class<SumAndSample>(module, "SumAndSample")
      .def(py::init<int64_t, int64_t>(), "summed"_a = 1, "samples"_a = 1);
  estimator_class<ImportanceSampling>(module, "ImportanceSampling")
      .def(py::init([](const py::object& proposal, int64_t samples) {
             return ImportanceSampling(distribution_from(proposal, "ImportanceSampling: proposal"),
                                       samples);
           }),
           "proposal"_a, "samples"_a = 1);
  const StochasticBeamSearch::Options search;
  estimator_class<StochasticBeamSearch>(module, "StochasticBeamSearch")
      .def(py::init([](int64_t samples, std::optional<int64_t> end, std::string sequence) {
             return StochasticBeamSearch({samples, end, std::move(sequence)});
           }),
           "samples"_a = search.samples, "end_token"_a = py::none(), py::kw_only(),
           "sequence"_a = search.sequence);

  const Rebar::Options rebar;
  estimator_class<Rebar>(module, "Rebar")
      .def(py::init([](int64_t samples, double temperature, double scale, double rate) {
             return Rebar({samples, temperature, scale, rate});
           }),
           "samples"_a = rebar.samples, py::kw_only(), "temperature"_a = rebar.temperature,
           "scale"_a = rebar.scale, "learning_rate"_a = rebar.learning_rate);
  bind_networked<Relax>(module, "Relax");
  bind_networked<Lax>(module, "Lax");
}

void bind_biased(py::module_& module) {
  bind_relaxation<GumbelSoftmax>(module, "GumbelSoftmax");
  bind_relaxation<GumbelSparsemax>(module, "GumbelSparsemax");
  bind_relaxation<GumbelEntmax>(module, "GumbelEntmax");
  const ReinMax::Options defaults;
  estimator_class<ReinMax>(module, "ReinMax")
      .def(py::init(
               [](int64_t samples, double temperature) { return ReinMax({samples, temperature}); }),
           "samples"_a = defaults.samples, py::kw_only(), "temperature"_a = defaults.temperature);
}

}  // namespace

void bind_estimators(py::module_& module) {
  bind_baselines(module);
  bind_plain(module);
  bind_unbiased(module);
  bind_biased(module);
}

}  // namespace aleator::python
