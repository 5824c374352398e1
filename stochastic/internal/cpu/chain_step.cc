#include "aleator/stochastic/internal/cpu/chain_step.h"

#include <c10/core/impl/LocalDispatchKeySet.h>

#include "aleator/dispatch/internal/fast_paths.h"
#include "aleator/stochastic/distributions/validation.h"
#include "aleator/stochastic/internal/cpu/buffers.h"
#include "aleator/stochastic/internal/cpu/fused.h"

namespace aleator::internal::cpu {
namespace {

// Past this many products, torch's matrix product is faster.
constexpr int64_t kMostProducts = 1 << 15;

// out += factor * in, in blocks that the compiler vectorises.
template <class Real>
void add_multiple(Real* __restrict out, const Real* __restrict in, Real factor, int64_t count) {
  constexpr int64_t kBlock = 4;
  int64_t i = 0;
  for (; i + kBlock <= count; i += kBlock) {
    for (int64_t k = 0; k < kBlock; ++k) out[i + k] += factor * in[i + k];
  }
  for (; i < count; ++i) out[i] += factor * in[i];
}

template <class Real>
struct ChainKernel {
  std::optional<ChainStep> forward(c10::ArrayRef<at::Tensor> terms, double least) {
    const at::ScalarType dtype = probabilities.scalar_type();
    ChainStep step{shift = empty({rows}, dtype), empty({rows, to}, dtype)};
    const Real* table = probabilities.const_data_ptr<Real>();
    shares.assign(rows * from, 0);
    sums.assign(rows * to, 0);
    for (const at::Tensor& term : terms)
      add_multiple<Real>(shares.data(), readable(term).const_data_ptr<Real>(), 1, rows * from);
    Real* largest = step.shift.mutable_data_ptr<Real>();
    for (int64_t row = 0; row < rows; ++row) {
      Real* x = &shares[row * from];
      largest[row] = *std::max_element(x, x + from);
      for (int64_t i = 0; i < from; ++i) {
        x[i] = std::exp(x[i] - largest[row]);
        add_multiple(&sums[row * to], table + i * to, x[i], to);
      }
    }
    if (!std::ranges::all_of(sums, [&](Real sum) { return sum >= least; })) return std::nullopt;
    std::ranges::transform(sums, step.result.mutable_data_ptr<Real>(),
                           [](Real sum) { return std::log(sum); });
    return step;
  }

  std::vector<at::Tensor> gradients(const at::Tensor& gradient, c10::ArrayRef<at::Tensor> inputs,
                                    c10::ArrayRef<bool> /*wanted*/) const {
    const at::Tensor by_terms = empty({rows, from}, gradient.scalar_type());
    const at::Tensor by_table = empty({from, to}, gradient.scalar_type());
    const Real* table = probabilities.const_data_ptr<Real>();
    const Real* weights = gradient.const_data_ptr<Real>();
    Real* terms = by_terms.mutable_data_ptr<Real>();
    Real* pairs = by_table.mutable_data_ptr<Real>();
    std::fill_n(terms, rows * from, 0);
    std::fill_n(pairs, from * to, 0);
    std::vector<Real> transposed(from * to);
    for (int64_t i = 0; i < from * to; ++i) transposed[i % to * from + i / to] = table[i];
    std::vector<Real> ratios(to);
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t j = 0; j < to; ++j) {
        ratios[j] = weights[row * to + j] / sums[row * to + j];
        add_multiple(terms + row * from, &transposed[j * from], ratios[j], from);
      }
      for (int64_t i = 0; i < from; ++i) {
        terms[row * from + i] *= shares[row * from + i];
        add_multiple(pairs + i * to, ratios.data(), shares[row * from + i], to);
      }
    }
    for (int64_t i = 0; i < from * to; ++i) pairs[i] *= table[i];
    std::vector<at::Tensor> gradients(inputs.size(), by_terms);
    gradients[0] = by_table;
    return gradients;
  }

  at::Tensor by_operators(c10::ArrayRef<at::Tensor> inputs) const {
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    at::Tensor x = shift.neg().unsqueeze(1);
    for (const at::Tensor& term : inputs.slice(1)) x = x.add(term);
    return x.exp().mm(inputs[0].exp()).log();
  }

  int64_t rows;
  int64_t from;
  int64_t to;
  // Contiguous; only its values are used.
  at::Tensor probabilities;
  at::Tensor shift;
  // exp(x - shift), and its product with the probabilities.
  std::vector<Real> shares;
  std::vector<Real> sums;
};

template <class Real>
std::optional<ChainStep> run_chain_step(c10::ArrayRef<at::Tensor> inputs,
                                        const at::Tensor& probabilities, double least) {
  const auto kernel = std::make_shared<ChainKernel<Real>>(
      inputs[1].size(0), inputs[0].size(0), inputs[0].size(1), readable(probabilities));
  std::optional<ChainStep> step = kernel->forward(inputs.slice(1), least);
  if (!step) return step;
  set_fused_history(step->result, inputs,
                    {std::bind_front(&ChainKernel<Real>::gradients, kernel),
                     std::bind_front(&ChainKernel<Real>::by_operators, kernel)});
  return step;
}

}  // namespace

std::optional<ChainStep> chain_step(c10::ArrayRef<at::Tensor> terms, const at::Tensor& log_table,
                                    const at::Tensor& probabilities, double least) {
  c10::SmallVector<at::Tensor, 4> inputs = {log_table};
  inputs.append(terms.begin(), terms.end());
  const int64_t products = terms[0].size(0) * log_table.numel();
  if (products == 0 || products > kMostProducts || !std::ranges::all_of(inputs, &can_read) ||
      !can_read(probabilities) || has_tangents() || !FastPathScope::take(FastPath::kChainStep)) {
    return std::nullopt;
  }
  return log_table.scalar_type() == at::kFloat
             ? run_chain_step<float>(inputs, probabilities, least)
             : run_chain_step<double>(inputs, probabilities, least);
}

}  // namespace aleator::internal::cpu
