// An estimator of one's own, and its check: the score function, with the cost of the distribution's
// mode as its baseline.
//
// Rennie et al., "Self-critical Sequence Training for Image Captioning", 2017.
#include <ATen/ATen.h>

#include <iostream>

#include "aleator/aleator.h"

namespace al = aleator;

namespace {

class SelfCritic final : public al::Estimator {
 public:
  al::Draw draw(const al::Site& site) const override {
    const at::Tensor drawn = site.sample({});
    const at::Tensor values = at::stack({drawn, site.distribution().mode().detach()});
    // p(drawn; new) / p(drawn; old) - 1: its value is 0, and so is its mean for all parameters.
    const at::Tensor change = al::gradient_only(site.log_prob(drawn)).expm1();
    // The cost is evaluated at both, and added up with these weights.
    return {.value = site.weighted(values, at::stack({1 + change, -change})), .probes = true};
  }
};

}  // namespace

int main() try {
  at::manual_seed(0);
  const at::Tensor logits = at::tensor({1.0, -0.5, 2.0}).requires_grad_();
  const auto model = [&](al::Graph& graph, const al::Estimator& estimator) {
    const at::Tensor z = graph.sample("z", al::Bernoulli::from_logits(logits), estimator);
    graph.add_cost("cost", z.sum().square());
  };
  std::cout << al::check_estimators(model, {logits},
                                    {SelfCritic(), al::DisArm(), al::StraightThrough()},
                                    {.runs = 500, .particles = 200});
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
