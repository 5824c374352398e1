// The third tier: the operator, once for each sample.
#include <ATen/core/grad_mode.h>
#include <ATen/ops/stack.h>

#include "aleator/dispatch/internal/host.h"
#include "aleator/wrapper/tracked/internal/batching/tiers.h"
#include "aleator/wrapper/tracked/loop_log.h"

namespace aleator::internal {
namespace {

using Tensors = std::vector<at::Tensor>;

// Every sample of `tensor` over `plates`, last plate fastest. `unbind` has a linear backward pass,
// where one `select` for each sample would have a quadratic one.
Tensors samples_of(const at::Tensor& tensor, const PlateSet& plates) {
  Tensors samples = {physical_of(tensor)};
  // Autograd would add the samples' gradients up one by one, which stalls in half precision.
  if (tensor.requires_grad() && tensor.element_size() < 4 && at::GradMode::is_enabled() &&
      plates_of(tensor) != plates)
    return samples_of(make_tracked(spread(tensor, plates), plates, {}), plates);
  for (const Plate& plate : plates) {
    Tensors finer;
    for (const at::Tensor& part : samples) {
      const Tensors parts =
          plates_of(tensor).contains(plate) ? part.unbind(0) : Tensors(plate.size(), part);
      finer.insert(finer.end(), parts.begin(), parts.end());
    }
    samples = std::move(finer);
  }
  return samples;
}

bool same_view(const at::Tensor& a, const at::Tensor& a_base, const at::Tensor& b,
               const at::Tensor& b_base) {
  return share_memory(b, b_base) && a.strides() == b.strides() &&
         a.storage_offset() - a_base.storage_offset() ==
             b.storage_offset() - b_base.storage_offset();
}

// One view of `base` that holds all of `views`: a copy would not pass writes on.
at::Tensor stack_views(const PlatedCall& call, const Tensors& views, const at::Tensor& base,
                       const Tensors& base_samples) {
  const at::Tensor& first = views[0];
  at::Tensor physical = spread(base, call.plates());
  bool regular = first.dtype() == physical.dtype() && first.is_conj() == physical.is_conj() &&
                 first.is_neg() == physical.is_neg() &&
                 first._fw_grad(0).defined() == physical._fw_grad(0).defined();
  for (size_t i = 0; i < views.size(); ++i) {
    regular = regular && same_view(first, base_samples[0], views[i], base_samples[i]);
  }
  if (!regular) {
    call.refuse("the samples' views cannot be one view",
                "select with index_select or gather, or use deterministic");
  }
  if (first.is_same(base_samples[0])) return physical;
  c10::DimVector strides(physical.strides().slice(0, call.plates().size()));
  strides.append(first.strides().begin(), first.strides().end());
  const at::Tensor& source = physical_of(base);
  return (first.requires_grad() || !source.requires_grad() ? source : source.detach())
      .as_strided(call.plates().sizes(first.sizes()), strides, first.storage_offset());
}

// Keeps the samples' memory format.
at::Tensor stack_copies(Tensors results, const PlateSet& plates) {
  const c10::DimVector sizes = plates.sizes(results[0].sizes());
  if (results[0].is_contiguous()) return at::stack(results).view(sizes);
  const c10::DimVector order = memory_order(results[0].strides());
  for (at::Tensor& result : results) result = result.permute(order);
  c10::DimVector physical_order = {0};
  for (const int64_t dim : order) physical_order.push_back(dim + 1);
  return unpermute(at::stack(results).contiguous(), physical_order).view(sizes);
}

}  // namespace

// A stand-in shows the results' shapes: zeros, which autograd can follow, or else no values at all.
Values run_on_no_samples(const PlatedCall& call) {
  const Values zeros = call.sample_arguments();
  const at::Device device = tensors_in(zeros)[0].device();
  // On a device, a sampler asserts on weights that are all 0, which ends the process.
  std::optional<Values> results;
  if (device.is_cpu() || !call.traits().sampler)
    results = unless_refused([&] { return std::optional(call.evaluate(zeros)); });
  if (!results) {
    results =
        call.evaluate(map_tensors(zeros, [](const at::Tensor& t) { return t.to(at::kMeta); }));
  }
  return map_tensors(*results, [&](const at::Tensor& one) {
    const c10::DimVector sizes = call.plates().sizes(one.sizes());
    return one.is_meta() ? one.new_empty(sizes, one.options().device(device))
                         : one.expand(sizes).clone();
  });
}

Values run_loop(const PlatedCall& call) {
  const Tensors inputs = tensors_in(call.arguments());
  // Their offsets count from the start of the memory, so each sample needs memory of its own.
  const bool reads_strides = call.name().starts_with("aten::as_strided");
  if (reads_strides && (call.name() == "aten::as_strided" || inputs[0].storage_offset() != 0 ||
                        !inputs[0].is_non_overlapping_and_dense())) {
    call.refuse("these strides may reach into other samples", "use view, slice or unfold");
  }
  note_loop(call.name());
  std::vector<Tensors> samples;
  for (const at::Tensor& input : inputs) samples.push_back(samples_of(input, call.plates()));

  Values first;
  std::vector<Tensors> outputs;  // By output, then by sample.
  for (size_t i = 0; i < samples[0].size(); ++i) {
    host.check_interrupt();
    size_t input = 0;
    const Values results =
        call.evaluate(map_tensors(call.arguments(), [&](const at::Tensor& /*tensor*/) {
          const at::Tensor& sample = samples[input++][i];
          return reads_strides ? sample.clone() : sample;
        }));
    const Tensors tensors = tensors_in(results);
    if (i == 0) {
      first = results;
      outputs.resize(tensors.size());
    }
    bool alike = tensors.size() == outputs.size();
    for (size_t j = 0; alike && j < tensors.size(); ++j) {
      outputs[j].push_back(tensors[j]);
      alike = tensors[j].sizes() == outputs[j][0].sizes() &&
              tensors[j].dtype() == outputs[j][0].dtype();
    }
    if (!alike) {
      call.refuse("the result's shape differs between samples",
                  "keep a fixed shape with where or a mask, or use deterministic");
    }
  }

  size_t output = 0;
  return map_tensors(first, [&](const at::Tensor& result) {
    Tensors& results = outputs[output++];
    if (result.layout() != at::kStrided || result.is_quantized() || result.is_nested()) {
      call.refuse("the result is not an ordinary dense tensor", "use deterministic");
    }
    for (size_t input = 0; input < inputs.size(); ++input) {
      if (share_memory(result, inputs[input])) {
        return stack_views(call, results, inputs[input], samples[input]);
      }
    }
    return stack_copies(std::move(results), call.plates());
  });
}

}  // namespace aleator::internal
