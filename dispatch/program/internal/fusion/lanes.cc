#include "aleator/dispatch/program/internal/fusion/lanes.h"

#include <absl/strings/str_cat.h>

namespace aleator::internal {
namespace {

using absl::StrAppend;
using absl::StrCat;

constexpr LaneType kFloatLane{"float", 4};
constexpr LaneType kDoubleLane{"double", 8};
constexpr LaneType kIntLane{"I32", 4};
constexpr LaneType kLongLane{"I64", 8};
constexpr LaneType kBoolLane{"bool", 1};

LaneType stored_type(at::ScalarType dtype) {
  if (dtype == at::kBool) return kBoolLane;
  return dtype == at::kLong ? kLongLane : dtype == at::kFloat ? kFloatLane : kDoubleLane;
}

}  // namespace

const char* element_type(at::ScalarType dtype) { return stored_type(dtype).name; }

LaneType LanePrinter::type_of(at::ScalarType dtype) const {
  return dtype == at::kBool ? mask_for({"", mask_bytes_}) : stored_type(dtype);
}

LaneType LanePrinter::mask_for(LaneType type) const {
  return lanes_ == 1 ? kBoolLane : type.bytes == 8 ? kLongLane : kIntLane;
}

std::string LanePrinter::part_type(LaneType type) const {
  return lanes_ == 1 ? type.name : StrCat("Vector<", type.name, ", ", part_lanes(type), ">");
}

std::string LanePrinter::lane(const Packet& value, int64_t place) const {
  const int64_t each = part_lanes(value.type);
  return lanes_ == 1 ? value.parts[0] : StrCat(value.parts[place / each], "[", place % each, "]");
}

std::string LanePrinter::new_name() { return StrCat("v", names_++); }

Packet LanePrinter::by_parts(LaneType type, c10::function_ref<std::string(int64_t)> part) {
  Packet value{type};
  for (int64_t i = 0; i < part_count(type); ++i) {
    const std::string expression = part(i);
    StrAppend(&text, "auto ", value.parts.emplace_back(new_name()), " = (", part_type(type), ")(",
              expression, ");\n");
  }
  return value;
}

Packet LanePrinter::by_lanes(LaneType type, c10::function_ref<std::string(int64_t)> lane) {
  return by_parts(type, [&](int64_t part) {
    std::string all = part_type(type) + "{";
    for (int64_t i = 0; i < part_lanes(type); ++i)
      StrAppend(&all, "(", type.name, ")(", lane(part * part_lanes(type) + i), "), ");
    return all + "}";
  });
}

Packet LanePrinter::splat(LaneType type, const std::string& number) {
  return by_parts(type,
                  [&](int64_t) { return StrCat("splat<", part_type(type), ">(", number, ")"); });
}

Packet LanePrinter::converted(const Packet& value, LaneType type) {
  if (value.type == type) return value;
  const auto convert = [&](const std::string& part) {
    return StrCat("convert<", type.name, ">(", part, ")");
  };
  return by_parts(type, [&](int64_t part) {
    if (std::ssize(value.parts) == part_count(type)) return convert(value.parts[part]);
    if (value.parts.size() == 1) return convert(StrCat("half<", part, ">(", value.parts[0], ")"));
    if (type == kIntLane) return StrCat("join_masks(", value.parts[0], ", ", value.parts[1], ")");
    return StrCat("join(", convert(value.parts[0]), ", ", convert(value.parts[1]), ")");
  });
}

Packet LanePrinter::cast(const Packet& value, at::ScalarType from, at::ScalarType to) {
  if (from == to) return value;
  const LaneType type = type_of(to);
  if (to == at::kBool) {
    const auto is_not_zero = [&](int64_t part) { return value.parts[part] + " != 0"; };
    return converted(by_parts(mask_for(value.type), is_not_zero), type);
  }
  if (from != at::kBool) return converted(value, type);
  const Packet mask = converted(value, mask_for(type));
  return by_parts(type, [&](int64_t part) {
    return StrCat(mask.parts[part], " ? splat<", part_type(type), ">(1) : ", part_type(type), "{}");
  });
}

Packet LanePrinter::load(at::ScalarType dtype, const std::string& first, int64_t stride) {
  const LaneType type = type_of(dtype);
  const auto element = [&](int64_t place) {
    return StrCat(dtype == at::kBool && lanes_ > 1 ? "-" : "", "(", first, ")[", place * stride,
                  "]");
  };
  if (lanes_ == 1 || stride > 1) return by_lanes(type, element);
  if (stride == 0) return splat(type, element(0));
  return by_parts(type, [&](int64_t part) {
    return StrCat(dtype == at::kBool ? "load_mask<" : "load<", part_type(type), ">(", first, " + ",
                  part * part_lanes(type), ")");
  });
}

void LanePrinter::store(const Packet& value, at::ScalarType dtype, const std::string& first,
                        int64_t stride) {
  if (lanes_ == 1 || stride != 1) {
    for (int64_t i = 0; i < lanes_; ++i)
      StrAppend(&text, "(", first, ")[", i * stride, "] = ", lane(value, i), ";\n");
    return;
  }
  for (int64_t part = 0; part < std::ssize(value.parts); ++part) {
    StrAppend(&text, dtype == at::kBool ? "store_mask(" : "store(", first, " + ",
              part * part_lanes(value.type), ", ", value.parts[part], ");\n");
  }
}

}  // namespace aleator::internal
