// Each family, with the keywords of its namesake in torch.distributions.
#include "aleator/stochastic/distributions/distributions.h"
#include "python/distributions/casters.h"

namespace aleator::python {
namespace {

using namespace pybind11::literals;
using Given = const Parameter&;
using MaybeTensor = const std::optional<at::Tensor>&;

// Final, since C++ would not see a Python subclass's methods.
template <class Family, class Base = Distribution>
class Binding {
 public:
  Binding(py::module_& module, const char* name) : class_(module, name, py::is_final()) {}

  // `make` takes Arguments, and `keywords` name them.
  template <class... Arguments, class Make, class... Keywords>
  Binding& init_by(const Make& make, const Keywords&... keywords) {
    const auto construct = [make](Arguments... arguments, std::optional<bool> validate_args) {
      return made_by([&] { return make(arguments...); }, validate_args);
    };
    class_.def(py::init(construct), keywords..., "validate_args"_a = py::none());
    // From these, Python derives pickling, `expand` and the conversion to and from torch's class.
    class_.attr("_keywords") = py::make_tuple(keywords.name...);
    return *this;
  }

  template <class... Arguments, class... Keywords>
  Binding& init(const Keywords&... keywords) {
    return init_by<Arguments...>([](Arguments... arguments) { return Family(arguments...); },
                                 keywords...);
  }

  // Its arguments are all tensors or numbers, and can be read back.
  template <class... Getters>
  Binding& parameters(const std::pair<const char*, Getters>&... named) {
    (property(named.first, named.second), ...);
    return init<std::conditional_t<true, Given, Getters>...>(py::arg(named.first)...);
  }

  // It takes probs or logits, after any Leading argument.
  template <class BinaryProbability, class... Leading, class... Keywords>
  Binding& chances(const Keywords&... leading) {
    const auto make = [name = name()](Leading... first, const py::object& probs,
                                      const py::object& logits) {
      TORCH_CHECK_VALUE(probs.is_none() != logits.is_none(), name, ": give either probs or logits");
      py::detail::make_caster<BinaryProbability> given;
      TORCH_CHECK_TYPE(given.load(probs.is_none() ? logits : probs, true), name,
                       ": probs or logits must be a tensor",
                       std::is_same_v<BinaryProbability, Parameter> ? " or a number" : "");
      const BinaryProbability& chance = given;
      return probs.is_none() ? Family::from_logits(first..., chance)
                             : Family::from_probs(first..., chance);
    };
    init_by<Leading..., const py::object&, const py::object&>(
        make, leading..., "probs"_a = py::none(), "logits"_a = py::none());
    const auto factory = [&](const char* name, const char* keyword, auto from) {
      const auto construct = [from](Leading... first, const BinaryProbability& chance) {
        return made_by([&] { return from(first..., chance); }, std::nullopt);
      };
      class_.def_static(name, construct, py::arg(leading.name)..., py::arg(keyword));
    };
    factory("from_probs", "probs", &Family::from_probs);
    factory("from_logits", "logits", &Family::from_logits);
    property("_is_from_logits", [](const Family& d) {
      if constexpr (requires { d.chance(); }) {
        return d.chance().is_logit();
      } else if constexpr (requires { d.chances(); }) {
        return d.chances().is_logit();
      } else {
        return d.categorical().chances().is_logit();
      }
    });
    return property("probs", &Family::probs).property("logits", &Family::logits);
  }

  // It takes one of three forms of a covariance, after its first argument.
  template <class First>
  Binding& covariance(const char* first) {
    const auto make = [name = name()](First given, MaybeTensor covariance, MaybeTensor precision,
                                      MaybeTensor tril) {
      TORCH_CHECK_VALUE(covariance.has_value() + precision.has_value() + tril.has_value() == 1,
                        name, ": give one of covariance_matrix, precision_matrix and scale_tril");
      if (covariance) return Family::from_covariance(given, *covariance);
      return precision ? Family::from_precision(given, *precision)
                       : Family::from_scale_tril(given, *tril);
    };
    return init_by<First, MaybeTensor, MaybeTensor, MaybeTensor>(
               make, py::arg(first), "covariance_matrix"_a = py::none(),
               "precision_matrix"_a = py::none(), "scale_tril"_a = py::none())
        .matrices();
  }

  Binding& matrices() {
    return property("covariance_matrix", &Family::covariance_matrix)
        .property("precision_matrix", &Family::precision_matrix)
        .property("scale_tril", &Family::scale_tril);
  }

  // Through one signature for all families, which spares the compiler a binding for each.
  template <class Getter>
  Binding& property(const char* name, Getter getter) {
    const std::function<py::object(const Distribution&)> get = [getter](const Distribution& d) {
      return py::cast(std::invoke(getter, dynamic_cast<const Family&>(d)),
                      py::return_value_policy::copy);
    };
    class_.attr(name) =
        py::module_::import("builtins").attr("property")(py::cpp_function(get, py::name(name)));
    return *this;
  }

 private:
  static std::shared_ptr<Family> made_by(c10::function_ref<Family()> make,
                                         std::optional<bool> validate_args) {
    const bool validates = validate_args.value_or(validates_by_default);
    const NoValidation if_asked(!validates);
    auto made = std::make_shared<Family>(make());
    made->set_validate_args(validates);
    return made;
  }

  std::string name() const { return py::str(class_.attr("__name__")); }

  py::class_<Family, Base, Held<Family>> class_;
};

#define ALEATOR_NAMED(family, parameter) \
  std::pair<const char*, at::Tensor (family::*)() const>(#parameter, &family::parameter)
#define ALEATOR_FAMILY_1(family, a) \
  Binding<family>(module, #family).parameters(ALEATOR_NAMED(family, a))
#define ALEATOR_FAMILY_2(family, a, b) \
  Binding<family>(module, #family).parameters(ALEATOR_NAMED(family, a), ALEATOR_NAMED(family, b))

void bind_scalar_families(py::module_& module) {
  ALEATOR_FAMILY_2(Beta, concentration1, concentration0);
  ALEATOR_FAMILY_2(Cauchy, loc, scale);
  ALEATOR_FAMILY_1(Exponential, rate);
  ALEATOR_FAMILY_2(FisherSnedecor, df1, df2);
  ALEATOR_FAMILY_2(Gamma, concentration, rate);
  ALEATOR_FAMILY_2(Gumbel, loc, scale);
  ALEATOR_FAMILY_1(HalfCauchy, scale);
  ALEATOR_FAMILY_1(HalfNormal, scale);
  ALEATOR_FAMILY_2(InverseGamma, concentration, rate);
  ALEATOR_FAMILY_2(Kumaraswamy, concentration1, concentration0);
  ALEATOR_FAMILY_2(Laplace, loc, scale);
  ALEATOR_FAMILY_2(Logistic, loc, scale);
  ALEATOR_FAMILY_2(LogNormal, loc, scale);
  ALEATOR_FAMILY_2(Normal, loc, scale);
  ALEATOR_FAMILY_2(Pareto, scale, alpha);
  ALEATOR_FAMILY_1(Poisson, rate);
  ALEATOR_FAMILY_2(Uniform, low, high);
  ALEATOR_FAMILY_2(VonMises, loc, concentration);
  ALEATOR_FAMILY_2(Weibull, scale, concentration);
  Binding<Chi2, Gamma>(module, "Chi2").parameters(ALEATOR_NAMED(Chi2, df));
  Binding<GeneralizedPareto>(module, "GeneralizedPareto")
      .parameters(ALEATOR_NAMED(GeneralizedPareto, loc), ALEATOR_NAMED(GeneralizedPareto, scale),
                  ALEATOR_NAMED(GeneralizedPareto, concentration));
  Binding<StudentT>(module, "StudentT")
      .init<Given, Given, Given>("df"_a, "loc"_a = 0.0, "scale"_a = 1.0)
      .property("df", &StudentT::df)
      .property("loc", &StudentT::loc)
      .property("scale", &StudentT::scale);
}

void bind_chance_families(py::module_& module) {
  using Vector = at::Tensor;
  Binding<Bernoulli>(module, "Bernoulli").chances<Parameter>();
  Binding<ContinuousBernoulli>(module, "ContinuousBernoulli").chances<Parameter>();
  Binding<Geometric>(module, "Geometric").chances<Parameter>();
  Binding<Binomial>(module, "Binomial")
      .chances<Parameter, Given>("total_count"_a = 1)
      .property("total_count", &Binomial::total_count);
  Binding<NegativeBinomial>(module, "NegativeBinomial")
      .chances<Parameter, Given>("total_count"_a)
      .property("total_count", &NegativeBinomial::total_count);
  Binding<RelaxedBernoulli>(module, "RelaxedBernoulli")
      .chances<Parameter, Given>("temperature"_a)
      .property("temperature", &RelaxedBernoulli::temperature);
  Binding<Categorical>(module, "Categorical").chances<Vector>();
  Binding<OneHotCategorical>(module, "OneHotCategorical").chances<Vector>();
  Binding<OneHotCategoricalStraightThrough, OneHotCategorical>(module,
                                                               "OneHotCategoricalStraightThrough")
      .chances<Vector>();
  Binding<Multinomial>(module, "Multinomial")
      .chances<Vector, Given>("total_count"_a = 1)
      .property("total_count", [](const Multinomial& d) -> std::variant<int64_t, at::Tensor> {
        if (d.has_one_count()) return d.total_count();
        return d.total_counts();
      });
  Binding<RelaxedOneHotCategorical>(module, "RelaxedOneHotCategorical")
      .chances<Vector, Given>("temperature"_a)
      .property("temperature", &RelaxedOneHotCategorical::temperature);
}

void bind_vector_families(py::module_& module) {
  using Tensor = const at::Tensor&;
  using LowRank = LowRankMultivariateNormal;
  Binding<PlackettLuce>(module, "PlackettLuce")
      .init<Tensor, int64_t>("logits"_a, "k"_a)
      .property("logits", [](const PlackettLuce& d) { return d.logits(); })
      .property("k", [](const PlackettLuce& d) { return d.k(); });
  Binding<KSubset>(module, "KSubset")
      .init<Tensor, int64_t>("logits"_a, "k"_a)
      .property("logits", [](const KSubset& d) { return d.logits(); })
      .property("k", [](const KSubset& d) { return d.k(); });
  Binding<Dirichlet>(module, "Dirichlet")
      .init<Tensor>("concentration"_a)
      .property("concentration", &Dirichlet::concentration);
  Binding<MultivariateNormal>(module, "MultivariateNormal")
      .covariance<Tensor>("loc")
      .property("loc", &MultivariateNormal::loc);
  Binding<LowRank>(module, "LowRankMultivariateNormal")
      .init<Tensor, Tensor, Tensor>("loc"_a, "cov_factor"_a, "cov_diag"_a)
      .matrices()
      .property("loc", &LowRank::loc)
      .property("cov_factor", &LowRank::cov_factor)
      .property("cov_diag", &LowRank::cov_diag);
  Binding<Wishart>(module, "Wishart").covariance<Given>("df").property("df", &Wishart::df);
  Binding<LKJCholesky>(module, "LKJCholesky")
      .init<int64_t, Given>("dim"_a, "concentration"_a = 1.0)
      .property("dim", &LKJCholesky::dim)
      .property("concentration", &LKJCholesky::concentration);
}

void bind_composites(py::module_& module) {
  using Part = const Held<Distribution>&;
  using Mixture = MixtureSameFamily;
  using Transformed = TransformedDistribution;
  const auto base_of = [](const auto& d) { return held(d.base_dist()); };
  Binding<Independent>(module, "Independent")
      .init<Part, int64_t>("base_distribution"_a, "reinterpreted_batch_ndims"_a)
      .property("base_dist", base_of)
      .property("reinterpreted_batch_ndims", &Independent::reinterpreted_batch_ndims);
  Binding<Mixture>(module, "MixtureSameFamily")
      .init<const Categorical&, Part>("mixture_distribution"_a, "component_distribution"_a)
      .property("mixture_distribution", &Mixture::mixture_distribution)
      .property("component_distribution",
                [](const Mixture& d) { return held(d.component_distribution()); });
  Binding<Transformed>(module, "TransformedDistribution")
      .init_by<Part, const Transforms&>(
          [](Part base, const Transforms& all) { return Transformed(base, from_python(all)); },
          "base_distribution"_a, "transforms"_a)
      .property("base_dist", base_of)
      .property("transforms", [](const Transformed& d) { return to_python(d.transforms()); });
  Binding<LogisticNormal, Transformed>(module, "LogisticNormal")
      .parameters(ALEATOR_NAMED(LogisticNormal, loc), ALEATOR_NAMED(LogisticNormal, scale));
}

#undef ALEATOR_FAMILY_2
#undef ALEATOR_FAMILY_1
#undef ALEATOR_NAMED

}  // namespace

void bind_families(py::module_& module) {
  bind_scalar_families(module);
  bind_chance_families(module);
  bind_vector_families(module);
  bind_composites(module);
}

}  // namespace aleator::python
