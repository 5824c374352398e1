#include "examples/vae/estimators.h"

namespace vae {
namespace {

namespace al = aleator;

// Importance sampling from a slightly flatter posterior.
class Flatter final : public al::Estimator {
 public:
  explicit Flatter(int64_t samples) : samples_(samples) {}
  al::Draw draw(const al::Site& site) const override {
    const auto proposal =
        al::OneHotCategorical::from_logits(site.distribution().parameters()[0].mul(0.9));
    return al::ImportanceSampling(proposal, samples_).draw(site);
  }

 private:
  int64_t samples_;
};

using Make = al::Candidate (*)(int64_t samples);

template <class Kind>
al::Candidate with_samples(int64_t samples) {
  return Kind(samples);
}
template <class Baseline>
al::Candidate with_baseline(int64_t samples) {
  return al::ScoreFunction(samples, Baseline());
}
template <class Kind, bool kHard>
al::Candidate annealed(int64_t samples) {
  return Kind({.hard = kHard, .samples = samples, .anneal_rate = 3e-4, .min_temperature = 0.3});
}

constexpr std::pair<const char*, Make> kEstimators[] = {
    {"leave_one_out", with_baseline<al::LeaveOneOut>},
    {"moving_average", with_baseline<al::MovingAverage>},
    {"learned", with_baseline<al::Learned>},
    {"no_baseline", with_baseline<al::NoBaseline>},
    {"enumerate", [](int64_t) -> al::Candidate { return al::Enumerate(); }},
    {"deduplicated", with_samples<al::Deduplicated>},
    {"arm", with_samples<al::Arm>},
    {"disarm", with_samples<al::DisArm>},
    {"rebar", with_samples<al::Rebar>},
    {"relax", with_samples<al::Relax>},
    {"without_replacement", with_samples<al::WithoutReplacement>},
    {"unordered_set", with_samples<al::UnorderedSet>},
    {"sum_and_sample",
     [](int64_t samples) -> al::Candidate { return al::SumAndSample(1, samples); }},
    {"importance_sampling", with_samples<Flatter>},
    {"measure_valued", with_samples<al::MeasureValued>},
    {"indecater", with_samples<al::Indecater>},
    {"vimco", with_samples<al::Vimco>},
    {"gumbel_softmax", annealed<al::GumbelSoftmax, false>},
    {"hard_gumbel_softmax", annealed<al::GumbelSoftmax, true>},
    {"gumbel_sparsemax", annealed<al::GumbelSparsemax, false>},
    {"gumbel_entmax", annealed<al::GumbelEntmax, false>},
    {"straight_through", with_samples<al::StraightThrough>},
    {"reinmax", with_samples<al::ReinMax>},
};

}  // namespace

std::string estimator_names() {
  std::string names;
  for (const auto& [name, make] : kEstimators)
    names += (names.empty() ? "" : ", ") + std::string(name);
  return names;
}

std::shared_ptr<const al::Estimator> make_estimator(const std::string& name, int64_t samples) {
  TORCH_CHECK(name != "leave_one_out" || samples > 1,
              "--estimator leave_one_out needs --samples 2 or more");
  for (const auto& [known, make] : kEstimators) {
    if (name == known) return make(samples).estimator;
  }
  TORCH_CHECK(false, "--estimator must be one of ", estimator_names(), "; but is '", name, "'");
}

}  // namespace vae
