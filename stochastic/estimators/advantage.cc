#include "aleator/stochastic/estimators/advantage.h"

#include "aleator/stochastic/estimator_tools.h"

namespace aleator {
namespace {

Baseline::Prepare prepare_advantage(const at::Tensor& advantage) {
  TORCH_CHECK(advantage.defined() && advantage.is_floating_point(),
              "Advantage: advantage must be a floating-point tensor; convert it");
  Estimate estimate = AdvantageRule{
      .name = "Advantage",
      .advantages =
          [](const Rollout& rollout) {
            return Advantages{ext::masked(rollout.inputs.at("advantage"), rollout.alive)};
          },
      .inputs = {{"advantage", advantage.detach()}},
      .joins_loops = false,
      .reads_costs = false};
  return [estimate = std::move(estimate)](const Site& site, const std::optional<Plate>& samples) {
    const at::Tensor& given = estimate.rule()->inputs.at("advantage");
    TORCH_CHECK(!samples, "Advantage: it cannot know the samples of the draw '", site.name(),
                "'; draw them first, and give them to graph.score");
    for (const Plate& plate : site.plate_set()) {
      TORCH_CHECK(
          plate.ordered() || ext::plates_of(given).contains(plate),
          "Advantage: advantage lacks the plate ", plate, " of the draw '", site.name(),
          "'; wrap() it with the draw's plates, or expand() it along one whose indices share it",
          site.table({{"advantage", given}}));
    }
    return estimate;
  };
}

}  // namespace

Advantage::Advantage(const at::Tensor& advantage)
    : Baseline(prepare_advantage(advantage), {}, /*biased=*/true) {}

}  // namespace aleator
