#include "aleator/dispatch/trace/internal/signature.h"

#include <bit>

#include "aleator/dispatch/internal/operators.h"
#include "aleator/dispatch/trace/internal/literal.h"
#include "aleator/dispatch/wrapper.h"

namespace aleator::internal {
namespace {

enum Mark : uint8_t { kNone, kTensor, kList, kBool, kInt, kDouble, kText };

// A nested tensor has none to ask for.
at::IntArrayRef sizes_of(const at::Tensor& tensor) {
  const bool fixed =
      !tensor.is_nested() && !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
  return fixed ? tensor.sizes() : at::IntArrayRef();
}

// Equal keys must mean equal signatures.
class Encoder {
 public:
  explicit Encoder(c10::SmallVectorImpl<const at::Tensor*>& tensors) : tensors_(&tensors) {}

  c10::ArrayRef<int64_t> key() const { return key_; }
  // Its high bits are the good ones.
  uint64_t hash() const { return hash_; }

  template <class... Words>
  C10_ALWAYS_INLINE void put(Words... words) {
    const size_t size = key_.size();
    key_.resize_for_overwrite(size + sizeof...(words));
    int64_t* place = key_.data() + size;
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): a device's index is a number.
    for (const int64_t word : {static_cast<int64_t>(words)...}) {
      hash_ = (std::rotl(hash_, 26) ^ (*place++ = word)) * 0x9e3779b97f4a7c15;
    }
  }

  void add(const c10::IValue& value) {
    if (value.isTensor()) {
      add(value.toTensor());
    } else if (value.isNone()) {
      put(kNone);
    } else if (value.isInt()) {
      put(kInt, value.toInt());
    } else if (value.isBool()) {
      put(kBool, value.toBool());
    } else if (value.isDouble()) {
      put(kDouble, std::bit_cast<int64_t>(value.toDouble()));
    } else if (value.isList()) {
      put(kList, value.toListRef().size());
      for (const c10::IValue& item : value.toListRef()) add(item);
    } else {
      const std::string text = literal_text(value);
      put(kText, text.size());
      for (const char byte : text) put(byte);
    }
  }

 private:
  void add(const at::Tensor& tensor) {
    if (!tensor.defined()) return put(kNone);
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
      if (const std::optional<c10::IValue> number = wrapped_number(tensor)) return add(*number);
    }
    tensors_->push_back(&tensor);
    const at::IntArrayRef sizes = sizes_of(tensor);
    const at::Device device = tensor.device();
    const auto byte = [](auto field, int place) {
      return uint64_t{static_cast<uint8_t>(field)} << 8 * place;
    };
    put(byte(kTensor, 0) | byte(tensor.scalar_type(), 1) | byte(device.type(), 2) |
        byte(device.index(), 3) | byte(tensor.requires_grad(), 4) | sizes.size() << 40);
    for (const int64_t size : sizes) put(size);
    for (const Wrapper* layer = Wrapper::of(tensor); layer; layer = Wrapper::of(layer->inner())) {
      put(reinterpret_cast<intptr_t>(&layer->type()));
    }
  }

  c10::SmallVector<int64_t, 48> key_;
  uint64_t hash_ = 0;
  c10::SmallVectorImpl<const at::Tensor*>* tensors_;
};

TracedTensor outline(const at::Tensor& tensor) {
  TracedTensor traced;
  traced.shape = sizes_of(tensor).vec();
  traced.dtype = tensor.scalar_type();
  traced.device = tensor.device();
  traced.requires_grad = tensor.requires_grad();
  for (const Wrapper* layer = Wrapper::of(tensor); layer; layer = Wrapper::of(layer->inner())) {
    traced.wrappers.push_back(layer->type().name());
  }
  return traced;
}

c10::IValue skeleton_of(const c10::IValue& value, std::vector<TracedTensor>& tensors) {
  if (value.isTensor()) {
    if (!value.toTensor().defined()) return {};
    if (std::optional<c10::IValue> number = wrapped_number(value.toTensor())) return *number;
    tensors.push_back(outline(value.toTensor()));
    return at::Tensor();
  }
  if (value.isList()) {
    c10::impl::GenericList items(c10::AnyType::get());
    for (const c10::IValue& item : value.toListRef()) items.push_back(skeleton_of(item, tensors));
    return items;
  }
  const bool harmless = value.isNone() || value.isInt() || value.isDouble() || value.isBool() ||
                        value.isComplexDouble() || value.isString() || value.isDevice();
  // Anything else might hold a tensor.
  return harmless ? value : c10::IValue(literal_text(value));
}

c10::intrusive_ptr<Signature> make_signature(const Labelled& labelled) {
  auto signature = c10::make_intrusive<Signature>();
  signature->name = labelled.name;
  signature->overload = labelled.overload;
  signature->style = labelled.style;
  signature->slots.reserve(labelled.values.size());
  for (size_t i = 0; i < labelled.values.size(); ++i) {
    Signature::Slot slot{i < labelled.names.size() ? std::string(labelled.names[i]) : "",
                         skeleton_of(labelled.values[i], signature->tensors),
                         c10::TypeKind::AnyType, false};
    if (i < labelled.schema.size()) {
      const c10::Argument& argument = labelled.schema[i];
      signature->may_write |= argument.alias_info() != nullptr || is_running_statistic(argument);
      slot.name = argument.name();
      slot.kind = without_optional(argument.real_type())->kind();
      slot.is_default = argument.default_value() &&
                        literal_text(*argument.default_value()) == literal_text(slot.skeleton);
    }
    signature->slots.push_back(std::move(slot));
  }
  return signature;
}

}  // namespace

c10::intrusive_ptr<Signature> Signatures::find(const Labelled& labelled,
                                               c10::SmallVectorImpl<const at::Tensor*>& tensors) {
  Encoder encoder(tensors);
  encoder.put(reinterpret_cast<intptr_t>(labelled.name.data()),
              reinterpret_cast<intptr_t>(labelled.schema.data()), labelled.names.size());
  for (const c10::IValue& value : labelled.values) encoder.add(value);

  // Two places to choose from, so that two signatures of one loop seldom keep evicting each other.
  const size_t place = encoder.hash() >> (64 - kPlaceBits);
  for (const size_t choice : {place, place ^ 1}) {
    const c10::intrusive_ptr<Signature>& known = recent_[choice];
    // The names too, because an operator can be unregistered and another take its address.
    if (known && encoder.key().equals(known->key) && known->name == labelled.name) return known;
  }
  recent_[place ^ 1] = std::exchange(recent_[place], make_signature(labelled));
  recent_[place]->key = encoder.key().vec();
  return recent_[place];
}

}  // namespace aleator::internal
