// One call by which a model tells a graph something, as handlers and estimators see it.
#pragma once

#include <c10/util/FunctionRef.h>

#include <memory>
#include <typeindex>

#include "aleator/stochastic/bound.h"
#include "aleator/stochastic/distributions/distribution.h"
#include "aleator/stochastic/handler.h"
#include "aleator/wrapper/tracked/physical.h"

namespace aleator {

class Estimator;

// What a site is.
enum class SiteKind : uint8_t {
  // A call of `Graph::sample`.
  kDraw,
  // A call of `Graph::score`.
  kGiven,
  // A call of `Graph::observe` or `Graph::factor`, or a draw that a handler has `observed`.
  kEvidence,
  // A call of `Graph::add_cost`.
  kCost,
  // A call of `Graph::add_loss`.
  kLoss
};

namespace internal {
struct Drawing;
struct GraphContext;

struct Message;

// What a graph's scope knows of a draw.
struct Found {
  bool by_scope = false;
  // Why its parameters get no gradient though they need one, or null.
  const Message* fault = nullptr;
};

struct SiteState {
  SiteKind kind;
  std::string name;
  const Distribution* distribution = nullptr;
  const Estimator* estimator = nullptr;
  at::Tensor value;
  // Those that were asked for; and for the estimator, all that `Site::plates` returns.
  ext::PlateSet plates;
  // It has its dependence, except for the estimator.
  at::Tensor mask;
  bool is_drawn = kind == SiteKind::kDraw || kind == SiteKind::kGiven;
  Found found;
  // Whether the model said for which plates the draw is made, and so that it is shared along
  // others.
  bool states_plates = false;

  GraphContext* graph = nullptr;

  // Set for the estimator alone.
  Drawing* drawing = nullptr;
  ext::PlateSet parameter_plates;
};
}  // namespace internal

// A draw, a given draw, evidence, a cost or a loss, on its way through a graph's handlers; and a
// draw as its estimator sees it. A site is a value: the methods that change it return a copy. Do
// not keep one past `Handler::handle` or `Estimator::draw`.
//
// The methods from `sample_plate` on are for estimators, and throw in a handler. Where one takes
// `samples` as an optional plate, pass what `sample_plate` returned, or `{}` for one sample.
class Site {
 public:
  // Returns what the site is.
  SiteKind kind() const { return state_.kind; }
  // Returns whether the model called `sample` or `score`, whatever handlers have made of that.
  bool is_drawn() const { return state_.is_drawn; }
  // Returns the site's name.
  const std::string& name() const { return state_.name; }
  // Returns how many earlier draws of this graph have the same name. With the name, that makes a
  // key for state.
  int64_t occurrence() const;
  // Returns the given or observed value, the log-weight or the cost. For a draw it is undefined,
  // unless a handler has fixed it.
  const at::Tensor& value() const { return state_.value; }
  // Returns the estimator of a draw; null for another site, or if the model gave none.
  const Estimator* estimator() const {
    return kind() == SiteKind::kDraw ? state_.estimator : nullptr;
  }
  // Returns whether there is a distribution, which a cost and a factor lack.
  bool has_distribution() const { return state_.distribution != nullptr; }
  // Returns the distribution. Throws if there is none.
  const Distribution& distribution() const;
  // Returns the last of the distribution's chain of `equivalent` ones, which is the plainest.
  const Distribution& family() const;
  // Returns the shape of one draw: the distribution's batch shape, then its event shape.
  c10::DimVector draw_shape() const;
  // Returns whether a derivative with respect to the distribution's parameters may be asked for.
  bool differentiated() const;
  // Returns the graph's generator.
  const OptionalGenerator& generator() const;
  // Returns the graph's limit on size.
  int64_t max_elements() const;
  // Returns the graph's plate of particles, if it has several and the site has that plate.
  const std::optional<Plate>& particles() const;

  // Returns the plates for each index of which a draw is made: those that were asked for, those of
  // the parameters and of the mask, and the particles. Below a marginalized draw, also those that
  // it was made for. A handler sees only those that were asked for so far.
  std::vector<Plate> plates() const { return {state_.plates.begin(), state_.plates.end()}; }
  // Returns the same plates, as a set.
  const ext::PlateSet& plate_set() const { return state_.plates; }
  // Returns where the site counts, or an undefined tensor for everywhere. A draw is made, and keeps
  // its gradient, where it is masked too, so the mask matters only to what an estimator learns by
  // itself.
  const at::Tensor& mask() const { return state_.mask; }

  // Returns a table of the plates of the parameters, the mask and `others`, to end an error with.
  std::string table(const ext::NamedTensors& others = {}) const;

  // Passes the site to the next handler, and returns its answer: the site's value, or the one that
  // was drawn. Throws in an estimator.
  at::Tensor run() const;
  // Returns the site with another `distribution`, which must outlive the result. Throws if it has
  // none.
  Site with(const Distribution& distribution) const;
  // Returns the draw with another `estimator`, which must outlive the result. Throws for a site
  // that is no draw.
  Site with(const Estimator& estimator) const;
  // Returns the site with another `name`.
  Site named(std::string name) const;
  // Returns the site with another `value`. A draw is then not made: the model gets a copy of
  // `value`, in the shape and dtype of a draw, and over its plates of data. Throws if `value` is
  // undefined, or does not fit a draw.
  Site with_value(const at::Tensor& value) const;
  // Returns the draw as the evidence that it came out as `value`. The model gets what `with_value`
  // would give it. Throws as that does, and for a site that is no draw.
  Site observed(const at::Tensor& value) const;
  // Returns the site with these `plates` asked for too. They matter only to a draw.
  Site over(c10::ArrayRef<Plate> plates) const;

  // Returns the graph's one `T`, which all its draws share. It is made on first use, and is found
  // by its type, so use a type of your own.
  template <class T>
  T& shared() const {
    std::shared_ptr<void>& place = shared_place(typeid(T));
    if (!place) place = std::make_shared<T>();
    return *static_cast<T*>(place.get());
  }
  // Throws if this many `samples` for each index would pass the graph's `max_elements`.
  void check_size(double samples) const;
  // Returns a new plate for this many `samples` of equal weight, or nothing for one sample. Throws
  // for none, and where `check_size` would.
  std::optional<Plate> sample_plate(int64_t samples) const;

  // Returns the plate for this many `samples` of an importance-weighted bound. If the site has such
  // a plate from an earlier draw it is that one, so that the draws of a bound share their samples.
  Plate bound_plate(int64_t samples) const;
  // Returns a function that tells, once the costs are known, what became of the bound over `plate`.
  std::function<ext::Bounds()> bounds(const Plate& plate) const;

  // Draws with no gradient, independently for each index of `plates()` and of `samples`, except
  // that the lanes of `Coupled` share their noise. Throws if the draw has a plate that none of the
  // distribution's `parameters` has.
  at::Tensor sample(const std::optional<Plate>& samples) const;

  // Draws as `sample` does, differentiably. Throws if the distribution has no `rsample`.
  at::Tensor rsample(const std::optional<Plate>& samples) const;

  // Draws as `sample` does, or with `pathwise` as `rsample` does. Also returns the log-probability
  // of the whole draw before it was rounded to its dtype, which no gradient reaches through the
  // value.
  std::pair<at::Tensor, at::Tensor> sample_with_log_prob(const std::optional<Plate>& samples,
                                                         bool pathwise = false) const;

  // Draws as `sample` does, with this many `samples` along a first, visible dimension. Throws where
  // `check_size` would.
  at::Tensor sample_stack(int64_t samples) const;
  // Returns float64 noise in [0, 1), of this `shape` for each sample, and as independent as a draw.
  at::Tensor uniform(at::IntArrayRef shape, const std::optional<Plate>& samples = {}) const;

  // Returns the log-probability of the whole draw `value`: a scalar, or a vector for a stack of
  // draws. It does not check that `value` lies in the support.
  at::Tensor log_prob(const at::Tensor& value) const;

  // Returns `t` in float64 if a parameter is float64, and otherwise in float32. Use it for weights
  // and log-probabilities.
  at::Tensor in_dtype(const at::Tensor& t) const;
  // Hides the first dimension of `values` as a new plate with these `weights`, which may require
  // grad. Throws unless `weights` is a vector with one element for each of the values.
  at::Tensor weighted(const at::Tensor& values, const at::Tensor& weights) const;

  explicit Site(internal::SiteState state) : state_(std::move(state)) {}
  const internal::SiteState& state() const { return state_; }
  Site for_estimator(internal::Drawing& drawing, c10::ArrayRef<at::Tensor> parameters) const;

 private:
  void gather_plates(c10::ArrayRef<at::Tensor> parameters);
  void check_is_draw(const char* method) const;
  const ext::PlateSet& drawing_plates() const;
  void note_scored(const std::pair<at::Tensor, at::Tensor>& scored) const;
  std::shared_ptr<void>& shared_place(std::type_index type) const;
  // The plates that the parameters lack.
  std::vector<Plate> added_plates(const std::optional<Plate>& samples) const;
  at::Tensor draw(const std::optional<Plate>& samples,
                  c10::function_ref<at::Tensor(at::IntArrayRef)> sampler) const;

  internal::SiteState state_;
};

}  // namespace aleator
