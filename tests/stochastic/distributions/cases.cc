#include "tests/stochastic/distributions/cases.h"

#include <numbers>

namespace aleator::test {
namespace {

using std::abs, std::exp, std::log, std::pow, std::sqrt, std::tgamma;
using std::numbers::pi;

double beta(double a, double b) { return tgamma(a) * tgamma(b) / tgamma(a + b); }
double factorial(double n) { return tgamma(n + 1); }
double bell(double x, double mean, double sd) {
  return exp(-pow((x - mean) / sd, 2) / 2) / (sd * sqrt(2 * pi));
}
double dot3(const double* a, const double* b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }
double total3(const double* a) { return a[0] + a[1] + a[2]; }

// With the covariance [[a, b], [b, c]].
double bell2(double x, double y, double a, double b, double c) {
  const double det = a * c - b * b;
  return exp(-(c * x * x - 2 * b * x * y + a * y * y) / (2 * det)) / (2 * pi * sqrt(det));
}

double wishart2(const Numbers& p, const Numbers& x) {
  const double df = p[0];
  const double a = p[1] * p[1];
  const double b = p[1] * p[3];
  const double c = p[3] * p[3] + p[4] * p[4];
  const double det = a * c - b * b;
  return pow(x[0] * x[3] - x[1] * x[2], (df - 3) / 2) *
         exp(-(c * x[0] - 2 * b * x[1] + a * x[3]) / (2 * det)) /
         (pow(2, df) * pow(det, df / 2) * sqrt(pi) * tgamma(df / 2) * tgamma((df - 1) / 2));
}

// The density of the 3 x 3 correlation matrix, times the Jacobian from its factor.
double lkj3(const Numbers& p, const Numbers& x) {
  const double eta = p[0];
  const double volume = pow(2, 2 * (2 * eta - 2 + 2)) * pow(beta(eta + 0.5, eta + 0.5), 2) *
                        pow(2, 2 * eta - 1) * beta(eta, eta);
  return pow(x[4] * x[8], 2 * (eta - 1)) / volume * x[4];
}

double concrete3(const Numbers& p, const Numbers& x) {
  double product = 2 * p[0] * p[0];
  double sum = 0;
  for (int k = 0; k < 3; ++k) {
    product *= exp(p[1 + k]) * pow(x[k], -p[0] - 1);
    sum += exp(p[1 + k]) * pow(x[k], -p[0]);
  }
  return product / pow(sum, 3);
}

#define MAKE(...) [](const Tensors& t) -> AnyDistribution { return __VA_ARGS__; }
#define DENSITY(...)                        \
  [](const Numbers& p, const Numbers& v) {  \
    [[maybe_unused]] const double x = v[0]; \
    return __VA_ARGS__;                     \
  }
#define ONE(family, a, ...) #family, {{a}}, {0}, MAKE(family(t[0])), DENSITY(__VA_ARGS__)
#define TWO(family, a, b, ...) \
  #family, {{a}, {b}}, {0, 0}, MAKE(family(t[0], t[1])), DENSITY(__VA_ARGS__)

std::vector<FamilyCase> scalar_cases() {
  return {
      {TWO(Beta, 2.5, 1.5, pow(x, p[0] - 1) * pow(1 - x, p[1] - 1) / beta(p[0], p[1]))},
      {TWO(Cauchy, 0.5, 1.5, 1 / (pi * p[1] * (1 + pow((x - p[0]) / p[1], 2)))), {}, {}, false},
      {ONE(Chi2, 4.5, pow(x, p[0] / 2 - 1) * exp(-x / 2) / (pow(2, p[0] / 2) * tgamma(p[0] / 2)))},
      {ONE(Exponential, 1.5, p[0] * exp(-p[0] * x))},
      {TWO(FisherSnedecor, 5.0, 24.0,
           sqrt(pow(p[0] * x, p[0]) * pow(p[1], p[1]) / pow(p[0] * x + p[1], p[0] + p[1])) /
               (x * beta(p[0] / 2, p[1] / 2)))},
      {TWO(Gamma, 2.5, 1.5, pow(p[1], p[0]) * pow(x, p[0] - 1) * exp(-p[1] * x) / tgamma(p[0]))},
      {"Gamma_small",
       {{0.3}, {1.5}},
       {0, 0},
       MAKE(Gamma(t[0], t[1])),
       DENSITY(pow(p[1], p[0]) * pow(x, p[0] - 1) * exp(-p[1] * x) / tgamma(p[0]))},
      {TWO(Gumbel, 0.5, 1.5, exp(-(x - p[0]) / p[1] - exp(-(x - p[0]) / p[1])) / p[1])},
      {ONE(HalfCauchy, 1.5, 2 / (pi * p[0] * (1 + pow(x / p[0], 2)))), {}, {}, false},
      {ONE(HalfNormal, 1.5, 2 * bell(x, 0, p[0]))},
      {TWO(InverseGamma, 11.5, 1.5,
           pow(p[1], p[0]) * pow(x, -p[0] - 1) * exp(-p[1] / x) / tgamma(p[0]))},
      {TWO(Kumaraswamy, 2.5, 1.5,
           p[0] * p[1] * pow(x, p[0] - 1) * pow(1 - pow(x, p[0]), p[1] - 1))},
      {TWO(Laplace, 0.5, 1.5, exp(-abs(x - p[0]) / p[1]) / (2 * p[1]))},
      {TWO(Logistic, 0.5, 1.5, 1 / (4 * p[1] * pow(std::cosh((x - p[0]) / (2 * p[1])), 2)))},
      {TWO(LogNormal, 0.5, 0.4, bell(log(x), p[0], p[1]) / x)},
      {TWO(Normal, 0.5, 1.5, bell(x, p[0], p[1]))},
      {TWO(Pareto, 1.5, 11.0, p[1] * pow(p[0], p[1]) / pow(x, p[1] + 1)), {}, {0}},
      {TWO(Uniform, 0.2, 0.7, 1 / (p[1] - p[0])), {}, {0, 1}},
      {TWO(VonMises, 2.0, 1.5,
           exp(p[1] * std::cos(x - p[0])) / (2 * pi * std::cyl_bessel_i(0, p[1]))),
       {},
       {},
       false},
      {TWO(Weibull, 1.5, 2.5, p[1] / p[0] * pow(x / p[0], p[1] - 1) * exp(-pow(x / p[0], p[1])))},
      {"GeneralizedPareto",
       {{0.5}, {1.5}, {0.08}},
       {0, 0, 0},
       MAKE(GeneralizedPareto(t[0], t[1], t[2])),
       DENSITY(pow(1 + p[2] * (x - p[0]) / p[1], -1 / p[2] - 1) / p[1]),
       {},
       {0}},
      {"GeneralizedPareto_bounded",
       {{0.5}, {1.5}, {-0.3}},
       {0, 0, 0},
       MAKE(GeneralizedPareto(t[0], t[1], t[2])),
       DENSITY(pow(1 + p[2] * (x - p[0]) / p[1], -1 / p[2] - 1) / p[1]),
       {},
       {0, 1, 2}},
      {"StudentT",
       {{11.0}, {0.5}, {1.5}},
       {0, 0, 0},
       MAKE(StudentT(t[0], t[1], t[2])),
       DENSITY(pow(1 + pow((x - p[1]) / p[2], 2) / p[0], -(p[0] + 1) / 2) /
               (p[2] * sqrt(p[0]) * beta(0.5, p[0] / 2)))},
      {"ContinuousBernoulli",
       {{0.8}},
       {0},
       MAKE(ContinuousBernoulli::from_probs(t[0])),
       DENSITY(2 * std::atanh(1 - 2 * p[0]) / (1 - 2 * p[0]) * pow(p[0], x) *
               pow(1 - p[0], 1 - x))},
      {"ContinuousBernoulli_flat",
       {{-0.15}},
       {0},
       MAKE(ContinuousBernoulli::from_logits(t[0])),
       DENSITY(p[0] * exp(p[0] * x) / std::expm1(p[0]))},
      {"RelaxedBernoulli",
       {{1.5}, {0.4}},
       {0, 0},
       MAKE(RelaxedBernoulli::from_logits(t[0], t[1])),
       DENSITY(p[0] * exp(p[1]) * pow(x * (1 - x), -p[0] - 1) /
               pow(exp(p[1]) * pow(x, -p[0]) + pow(1 - x, -p[0]), 2)),
       {},
       {},
       false},
      {"MixtureSameFamily",
       {{0.3, 0.7}, {-1, 2}, {0.5, 1.5}},
       {1, 1, 1},
       MAKE(MixtureSameFamily(Categorical::from_probs(t[0]), Normal(t[1], t[2]))),
       DENSITY(p[0] * bell(x, p[2], p[4]) + p[1] * bell(x, p[3], p[5]))},
      {"TransformedDistribution",
       {{0.5}, {-0.6}},
       {0, 0},
       MAKE(TransformedDistribution(Normal(t[0], 1.0), {AffineTransform(0.1, t[1]), TanhTransform(),
                                                        AffineTransform(1.0, 2.0)})),
       DENSITY(bell(std::atanh((x - 1) / 2), 0.1 + p[0] * p[1], abs(p[1])) /
               (2 * (1 - pow((x - 1) / 2, 2)))),
       {},
       {},
       false},
      // The square of a softplus of a logit-normal.
      {"TransformedDistribution_composed",
       {{0.5}},
       {0},
       MAKE(TransformedDistribution(Normal(t[0], 1.0),
                                    {ComposeTransform({SigmoidTransform(), SoftplusTransform()}),
                                     PowerTransform(2.0), ExpTransform()})),
       DENSITY([&](double s) {
         return bell(log(s / (1 - s)), p[0], 1) / (s * (1 - s)) * (1 + exp(-s)) /
                (2 * sqrt(log(x)) * x);
       }(log(std::expm1(sqrt(log(x)))))),
       {},
       {},
       false},
  };
}

std::vector<FamilyCase> discrete_cases() {
  const Numbers chances = {0.2, 0.5, 0.3};
  return {
      {"Bernoulli",
       {{0.3}},
       {0},
       MAKE(Bernoulli::from_probs(t[0])),
       DENSITY(x == 1 ? p[0] : 1 - p[0])},
      {"Bernoulli_logits",
       {{0.8}},
       {0},
       MAKE(Bernoulli::from_logits(t[0])),
       DENSITY(exp(p[0] * x) / (1 + exp(p[0])))},
      {"Binomial",
       {{7}, {0.7}},
       {0, 0},
       MAKE(Binomial::from_probs(t[0], t[1])),
       DENSITY(factorial(p[0]) / (factorial(x) * factorial(p[0] - x)) * pow(p[1], x) *
               pow(1 - p[1], p[0] - x)),
       {0}},
      {"Geometric",
       {{0.3}},
       {0},
       MAKE(Geometric::from_probs(t[0])),
       DENSITY(pow(1 - p[0], x) * p[0])},
      {"NegativeBinomial",
       {{2.5}, {0.6}},
       {0, 0},
       MAKE(NegativeBinomial::from_probs(t[0], t[1])),
       DENSITY(tgamma(p[0] + x) / (factorial(x) * tgamma(p[0])) * pow(1 - p[1], p[0]) *
               pow(p[1], x))},
      {ONE(Poisson, 3.5, pow(p[0], x) * exp(-p[0]) / factorial(x))},
      {"Categorical",
       {chances},
       {1},
       MAKE(Categorical::from_probs(t[0])),
       DENSITY(p[static_cast<size_t>(x)]),
       {},
       {},
       false},
      {"OneHotCategorical",
       {chances},
       {1},
       MAKE(OneHotCategorical::from_logits(t[0])),
       DENSITY(exp(dot3(p.data(), v.data())) / (exp(p[0]) + exp(p[1]) + exp(p[2])))},
      {"OneHotCategoricalStraightThrough",
       {chances},
       {1},
       MAKE(OneHotCategoricalStraightThrough::from_probs(t[0])),
       DENSITY(dot3(p.data(), v.data()))},
      {"Multinomial",
       {chances},
       {1},
       MAKE(Multinomial::from_probs(4, t[0])),
       DENSITY(24 * pow(p[0], x) * pow(p[1], v[1]) * pow(p[2], v[2]) /
               (factorial(x) * factorial(v[1]) * factorial(v[2])))},
  };
}

std::vector<FamilyCase> vector_cases() {
  const Numbers lower = {1.5, 0, -0.6, 0.8};
  return {
      {"Dirichlet",
       {{2.5, 0.4, 1.5}},
       {1},
       MAKE(Dirichlet(t[0])),
       DENSITY(tgamma(total3(p.data())) * pow(x, p[0] - 1) * pow(v[1], p[1] - 1) *
               pow(v[2], p[2] - 1) / (tgamma(p[0]) * tgamma(p[1]) * tgamma(p[2])))},
      {"Independent",
       {{0.5, -1}, {1.5, 0.7}},
       {1, 1},
       MAKE(Independent(Normal(t[0], t[1]), 1)),
       DENSITY(bell(x, p[0], p[2]) * bell(v[1], p[1], p[3]))},
      {"LKJCholesky", {{2.5}}, {0}, MAKE(LKJCholesky(3, t[0])), lkj3, {}, {}, false},
      {"LogisticNormal",
       {{0.5, -1}, {1.5, 0.7}},
       {1, 1},
       MAKE(LogisticNormal(t[0], t[1])),
       DENSITY(bell(log(2 * x / (1 - x)), p[0], p[2]) * bell(log(v[1] / v[2]), p[1], p[3]) /
               (x * v[1] * v[2])),
       {},
       {},
       false},
      {"LowRankMultivariateNormal",
       {{0.5, -1}, {0.9, -0.4}, {1.5, 0.7}},
       {1, 1, 1},
       MAKE(LowRankMultivariateNormal(t[0], t[1].unsqueeze(-1), t[2])),
       DENSITY(bell2(x - p[0], v[1] - p[1], p[2] * p[2] + p[4], p[2] * p[3], p[3] * p[3] + p[5]))},
      {"MultivariateNormal",
       {{0.5, -1}, lower},
       {1, 2},
       MAKE(MultivariateNormal::from_scale_tril(t[0], t[1].tril())),
       DENSITY(bell2(x - p[0], v[1] - p[1], p[2] * p[2], p[2] * p[4], p[4] * p[4] + p[5] * p[5]))},
      {"MultivariateNormal_precision",
       {{0.5, -1}, {2, 0.5, 0.5, 1}},
       {1, 2},
       MAKE(MultivariateNormal::from_precision(t[0], (t[1] + t[1].mT()) / 2)),
       DENSITY(bell2(x - p[0], v[1] - p[1], p[5] / 1.75, -p[3] / 1.75, p[2] / 1.75))},
      {"RelaxedOneHotCategorical",
       {{1.5}, {0.2, -0.5, 1}},
       {0, 1},
       MAKE(RelaxedOneHotCategorical::from_logits(t[0].unsqueeze(-1), t[1])),
       concrete3,
       {},
       {},
       false},
      {"Wishart",
       {{4.5}, lower},
       {0, 2},
       MAKE(Wishart::from_covariance(t[0], t[1].tril().matmul(t[1].tril().mT()))),
       wishart2},
  };
}

#undef TWO
#undef ONE
#undef DENSITY
#undef MAKE

}  // namespace

Tensors FamilyCase::tensors() const {
  Tensors all;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Tensor numbers = values(parameters[i]);
    all.push_back(dims[i] == 0   ? numbers[0].clone()
                  : dims[i] == 1 ? numbers
                                 : numbers.view({2, 2}).clone());
  }
  return all;
}

Numbers FamilyCase::flat() const {
  Numbers all;
  for (const Numbers& some : parameters) all.insert(all.end(), some.begin(), some.end());
  return all;
}

std::ostream& operator<<(std::ostream& out, const FamilyCase& family) { return out << family.name; }

const std::vector<FamilyCase>& family_cases() {
  static const std::vector<FamilyCase> kAll = [] {
    std::vector<FamilyCase> all = scalar_cases();
    std::ranges::move(discrete_cases(), std::back_inserter(all));
    std::ranges::move(vector_cases(), std::back_inserter(all));
    return all;
  }();
  return kAll;
}

}  // namespace aleator::test
