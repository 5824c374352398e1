// What a step tells beside its total cost.
#pragma once

#include <ATen/core/Tensor.h>

#include <any>
#include <map>

namespace aleator::internal {

struct StepReport {
  // Its tensors, costs first.
  std::vector<at::Tensor> tensors() const {
    std::vector<at::Tensor> all;
    for (const auto& [name, cost] : costs) all.push_back(cost);
    all.insert(all.end(), results.begin(), results.end());
    return all;
  }
  size_t size() const { return costs.size() + results.size(); }
  // The same report, with the first of these in place of its `tensors`.
  StepReport with(c10::ArrayRef<at::Tensor> tensors) const {
    StepReport report = *this;
    const auto* next = tensors.begin();
    for (auto& [name, cost] : report.costs) cost = *next++;
    for (at::Tensor& result : report.results) result = *next++;
    return report;
  }
  StepReport without_tensors() const { return with(std::vector<at::Tensor>(size())); }

  std::map<std::string, at::Tensor> costs;
  // The tensors that the model returned, and the host's note of the containers around them.
  std::vector<at::Tensor> results;
  std::any form;
};

}  // namespace aleator::internal
