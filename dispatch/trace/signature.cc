#include "aleator/dispatch/trace/signature.h"

#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>

#include <bit>

#include "aleator/dispatch/trace/literal.h"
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
  Encoder(std::vector<int64_t>& key, c10::SmallVectorImpl<const at::Tensor*>& tensors)
      : key_(&key), tensors_(&tensors) {}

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
      key_->insert(key_->end(), text.begin(), text.end());
    }
  }

 private:
  void add(const at::Tensor& tensor) {
    if (!tensor.defined()) return put(kNone);
    if (const std::optional<c10::IValue> number = wrapped_number(tensor)) return add(*number);
    tensors_->push_back(&tensor);
    const at::IntArrayRef sizes = sizes_of(tensor);
    const at::Device device = tensor.device();
    put(kTensor, tensor.scalar_type(), std::hash<at::Device>()(device), tensor.requires_grad(),
        sizes.size());
    key_->insert(key_->end(), sizes.begin(), sizes.end());
    for (const Wrapper* layer = Wrapper::of(tensor); layer; layer = Wrapper::of(layer->inner())) {
      put(reinterpret_cast<intptr_t>(&layer->type()));
    }
  }

  template <class... Words>
  void put(Words... words) {
    (key_->push_back(static_cast<int64_t>(words)), ...);
  }

  std::vector<int64_t>* key_;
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
  signature->slots.reserve(labelled.values.size());
  for (size_t i = 0; i < labelled.values.size(); ++i) {
    Signature::Slot slot{i < labelled.names.size() ? std::string(labelled.names[i]) : "",
                         skeleton_of(labelled.values[i], signature->tensors),
                         c10::TypeKind::AnyType, false};
    if (i < labelled.schema.size()) {
      const c10::Argument& argument = labelled.schema[i];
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
  key_.assign({reinterpret_cast<intptr_t>(labelled.name.data()),
               reinterpret_cast<intptr_t>(labelled.schema.data()),
               static_cast<int64_t>(labelled.names.size())});
  Encoder encoder(key_, tensors);
  for (const c10::IValue& value : labelled.values) encoder.add(value);

  // Two places to choose from, so that two signatures of one loop seldom keep evicting each other.
  const size_t place = absl::HashOf(key_) % recent_.size();
  for (const size_t choice : {place, place ^ 1}) {
    const c10::intrusive_ptr<Signature>& known = recent_[choice];
    // The names too, because an operator can be unregistered and another take its address.
    if (known && known->key == key_ && known->name == labelled.name) return known;
  }
  recent_[place ^ 1] = std::exchange(recent_[place], make_signature(labelled));
  recent_[place]->key = key_;
  return recent_[place];
}

}  // namespace aleator::internal
