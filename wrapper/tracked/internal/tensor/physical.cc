// The parts of physical.h that need no state of a tracked tensor.
#include "aleator/wrapper/tracked/physical.h"

#include "aleator/wrapper/tracked/interface/link.h"
#include "aleator/wrapper/tracked/internal/tensor/layout.h"

namespace aleator::ext {

using namespace internal;

at::Tensor from_physical(at::Tensor physical, const PlateSet& plates, const at::Tensor& like) {
  TORCH_CHECK(physical.defined() && !is_tracked(physical) && physical.dim() >= plates.size() &&
                  physical.sizes().slice(0, plates.size()).equals(plates.sizes()),
              "from_physical: physical must be a plain tensor whose shape starts with the plates [",
              plates, "]");
  return make_tracked(std::move(physical), plates, dependence_of(like));
}

at::Tensor aligned(const at::Tensor& t, const PlateSet& plates, int64_t rank) {
  const at::Tensor& physical = physical_of(t);
  const PlateSet& own = plates_of(t);
  if (own.empty()) return physical;
  TORCH_CHECK(plates.includes(own) && rank >= t.dim(), "aligned: a tensor of the shape ", t.sizes(),
              " on the plates [", own, "] does not fit the rank ", rank, " and the plates [",
              plates, "]; give all of its own");
  // Broadcasting supplies the plates before the first of its own.
  c10::DimVector sizes;
  for (int64_t i = plates.position(own[0]); i < plates.size(); ++i) {
    sizes.push_back(own.contains(plates[i]) ? plates[i].size() : 1);
  }
  sizes.append(rank - t.dim(), 1);
  sizes.append(t.sizes().begin(), t.sizes().end());
  return static_cast<int64_t>(sizes.size()) == physical.dim() ? physical : physical.view(sizes);
}

at::Tensor spread(const at::Tensor& t, const PlateSet& plates) {
  if (plates_of(t) == plates) return physical_of(t);
  return aligned(t, plates, t.dim()).expand(plates.sizes(t.sizes()));
}

at::Tensor follow(at::Tensor t, const PlateSet& plates) {
  // Newest first, since a plate cannot move while the weights of a later one vary over it.
  for (int64_t i = plates.size() - 1; i >= 0; --i) {
    const Plate* older = plates_of(t).relative(plates[i]);
    if (older != nullptr && older->id() < plates[i].id())
      t = link_of(plates[i])->follow(t, *older, plates[i]);
  }
  return t;
}

at::Tensor revealed(const at::Tensor& t, const Plate& plate, std::string_view operation) {
  const PlateSet all = plates_to_reduce(t, plate, operation);
  return make_tracked(spread(t, all).movedim(all.position(plate), all.size() - 1).contiguous(),
                      all.without(plate), dependence_of(t));
}

at::Tensor mean_except(at::Tensor t, const PlateSet& kept) {
  if (dependence_of(t).empty() && t.is_floating_point() && plates_of(t).has_equal_weights()) {
    PlateSet left;
    PlateSet gone;
    c10::DimVector dims;
    for (int64_t i = 0; const Plate& plate : plates_of(t)) {
      (kept.contains(plate) ? left : gone).add(plate, "mean");
      if (!kept.contains(plate)) dims.push_back(i);
      ++i;
    }
    if (dims.empty()) return t;
    // torch adds up an expanded tensor one element after another, which loses precision.
    const at::Tensor terms = physical_of(t).contiguous();
    if (std::ranges::none_of(gone, &is_weighted)) return fresh_result(terms.mean(dims), left, {});
    const at::Tensor total = terms.sum(dims);
    return fresh_result(gone.equal_weight() == 1 ? total : total.mul(gone.equal_weight()), left,
                        {});
  }
  while (std::ranges::none_of(kept, &is_summed_out)) {
    const PlateSet summed_out = plates_of(t).where(&is_summed_out);
    if (summed_out.empty()) break;
    t = weighted_mean(t, best_to_average(summed_out), "mean");
  }
  // Newest first, since weights vary only over older plates. They can also bring older plates in.
  for (int64_t i = plates_of(t).size() - 1; i >= 0; --i) {
    const PlateSet& plates = plates_of(t);
    if (kept.contains(plates[i]) || weighted_over(plates, plates[i]) != nullptr) continue;
    t = weighted_mean(t, plates[i], "mean");
    i = plates_of(t).size();
  }
  return t;
}

}  // namespace aleator::ext
