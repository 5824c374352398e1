#include "aleator/dispatch/trace/internal/literal.h"

#include <ATen/core/Tensor.h>
#include <ATen/core/jit_type.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <array>
#include <charconv>

#include "aleator/dispatch/internal/text.h"

namespace aleator::internal {
namespace {

// The shortest text that reads back as the same number.
std::string float_text(double number) {
  std::array<char, 32> buffer{};
  const std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), number).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::vector<std::string> dtype_names() {
  std::vector<std::string> names;
  for (int i = 0; i < static_cast<int>(at::ScalarType::Undefined); ++i) {
    names.emplace_back(c10::getDtypeNames(static_cast<at::ScalarType>(i)).first);
  }
  return names;
}

}  // namespace

std::optional<c10::IValue> wrapped_number(const at::Tensor& tensor) {
  if (!tensor.unsafeGetTensorImpl()->is_wrapped_number() || !tensor.is_cpu()) return std::nullopt;
  const void* data = tensor.const_data_ptr();
  switch (tensor.scalar_type()) {
    case at::kDouble:
      return *static_cast<const double*>(data);
    case at::kLong:
      return *static_cast<const int64_t*>(data);
    case at::kBool:
      return *static_cast<const bool*>(data);
    case at::kComplexDouble:
      return *static_cast<const c10::complex<double>*>(data);
    default:
      return std::nullopt;
  }
}

c10::TypePtr without_optional(const c10::TypePtr& type) {
  const auto* optional = type->castRaw<c10::OptionalType>();
  return optional != nullptr ? optional->getElementType() : type;
}

const std::vector<std::string>& enum_names(c10::TypeKind kind) {
  using Names = std::vector<std::string>;
  static const Names kDtypes = dtype_names();
  static const Names kLayouts = {"strided",    "sparse_coo", "sparse_csr", "mkldnn",
                                 "sparse_csc", "sparse_bsr", "sparse_bsc", "jagged"};
  static const Names kFormats = {"contiguous_format", "preserve_format", "channels_last",
                                 "channels_last_3d"};
  static const Names kNone;
  if (kind == c10::TypeKind::ScalarTypeType) return kDtypes;
  if (kind == c10::TypeKind::LayoutType) return kLayouts;
  return kind == c10::TypeKind::MemoryFormatType ? kFormats : kNone;
}

const std::string& dtype_name(at::ScalarType dtype) {
  return enum_names(c10::TypeKind::ScalarTypeType).at(static_cast<size_t>(dtype));
}

std::string literal_text(const c10::IValue& value, c10::TypeKind kind) {
  if (value.isNone()) return "None";
  if (value.isBool()) return value.toBool() ? "True" : "False";
  if (value.isInt()) {
    const std::vector<std::string>& names = enum_names(kind);
    const auto index = static_cast<size_t>(value.toInt());
    return index < names.size() ? names[index] : absl::StrCat(value.toInt());
  }
  if (value.isDouble()) return float_text(value.toDouble());
  if (value.isComplexDouble()) {
    const c10::complex<double> number = value.toComplexDouble();
    return absl::StrCat("complex(", float_text(number.real()), ", ", float_text(number.imag()),
                        ")");
  }
  if (value.isString()) return quoted(value.toStringView());
  if (value.isDevice()) return value.toDevice().str();
  if (!value.isList()) return absl::StrCat("<", value.tagKind(), ">");
  const auto append = [](std::string* out, const c10::IValue& item) { *out += literal_text(item); };
  return absl::StrCat("[", absl::StrJoin(value.toListRef(), ", ", append), "]");
}

std::string tensor_text(at::ScalarType dtype, at::IntArrayRef sizes) {
  return absl::StrCat(dtype_name(dtype), "[", absl::StrJoin(sizes, ", "), "]");
}

}  // namespace aleator::internal
