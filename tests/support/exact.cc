#include "tests/support/exact.h"

namespace aleator::test {

Tensor with_derivatives(const Tensor& value, const Tensor& parameter) {
  const Tensor first = derivative(value, parameter);
  return at::stack({value.to(at::kDouble), first, derivative(first, parameter)}).detach();
}

Tensor Script::expectation(const std::function<Tensor(Script&)>& run) {
  Tensor total = scalar(0);
  Script script;
  while (true) {
    script.next_ = 0;
    script.probability_ = 1;
    const Tensor result = run(script);
    total = total + script.probability_ * result;
    // Count upwards in binary. Later coins may differ in number, so they are flipped anew.
    while (!script.outcomes_.empty() && script.outcomes_.back()) script.outcomes_.pop_back();
    if (script.outcomes_.empty()) return total;
    script.outcomes_.back() = true;
  }
}

bool Script::flip(double probability_of_one) {
  if (next_ == outcomes_.size()) outcomes_.push_back(false);
  const bool one = outcomes_[next_++];
  probability_ *= one ? probability_of_one : 1 - probability_of_one;
  return one;
}

Tensor Coin::draw(at::IntArrayRef sample_shape, const OptionalGenerator& /*generator*/) const {
  return deterministic([&](const Tensor& chances) {
    Tensor coins = chances.clone(at::MemoryFormat::Contiguous);
    auto* coin = coins.data_ptr<double>();
    for (int64_t i = 0; i < coins.numel(); ++i) coin[i] = script_->flip(coin[i]) ? 1 : 0;
    return coins;
  })(probs().expand(draw_shape(sample_shape)));
}

}  // namespace aleator::test
