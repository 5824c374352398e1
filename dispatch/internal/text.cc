#include "aleator/dispatch/internal/text.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

namespace aleator::internal {
namespace {

struct Character {
  char32_t code = 0;
  // 0 if the text does not start with valid UTF-8.
  size_t bytes = 0;
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t bytes = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
  if (lead < 0xc0 || lead > 0xf4 || text.size() < bytes) return {};
  char32_t code = lead & (0x7fU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xc0) != 0x80) return {};
    code = code << 6 | (byte & 0x3f);
  }
  const char32_t least = bytes == 2 ? 0x80 : bytes == 3 ? 0x800 : 0x10000;
  const bool valid = code >= least && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return valid ? Character{code, bytes} : Character{};
}

// The last two are not allowed in XML, and so not in the SVG that Graphviz writes.
bool is_control(char32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029 ||
         code == 0xfffe || code == 0xffff;
}

// `stray` is the backslash that starts a stray byte's escape.
std::string escaped(std::string_view text, std::string_view stray) {
  std::string out;
  while (!text.empty()) {
    const auto [code, bytes] = first_character(text);
    if (bytes == 0) {
      absl::StrAppendFormat(&out, "%sx%02x", stray, static_cast<unsigned char>(text[0]));
    } else if (code == '\n' || code == '\t') {
      out += code == '\n' ? "\\n" : "\\t";
    } else if (is_control(code)) {
      absl::StrAppendFormat(&out, "\\u%04x", static_cast<unsigned>(code));
    } else {
      out += text.substr(0, bytes);
    }
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return out;
}

std::string with_backslashes(std::string_view text) {
  return absl::StrReplaceAll(std::string(text), {{"\\", "\\\\"}, {"\"", "\\\""}});
}

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

std::string printable(std::string_view text) { return escaped(text, "\\"); }

std::string quoted(std::string_view text) {
  return absl::StrCat("\"", printable(with_backslashes(text)), "\"");
}

std::string json_string(std::string_view text) {
  // Escaped, `<` cannot end a script element that the JSON is pasted into.
  return absl::StrCat(
      "\"", absl::StrReplaceAll(escaped(with_backslashes(text), "\\\\"), {{"<", "\\u003c"}}), "\"");
}

std::string dot_label(const std::vector<std::string>& lines) {
  // Graphviz refuses a string of more than 16,384 bytes.
  constexpr size_t kLongest = 240;
  const auto append = [](std::string* out, const std::string& line) {
    std::string shown = printable(line);
    if (shown.size() > kLongest) {
      size_t end = kLongest;
      while ((shown[end] & 0xc0) == 0x80) --end;
      shown.replace(end, std::string::npos, "...");
    }
    // It reads HTML's entities even in a plain string.
    *out += absl::StrReplaceAll(with_backslashes(shown), {{"&", "&amp;"}});
  };
  return absl::StrCat("\"", absl::StrJoin(lines, "\\n", append), "\"");
}

std::string format_table(const std::vector<std::vector<std::string>>& rows, size_t left) {
  std::vector<size_t> widths(rows.at(0).size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], width_of(printable(row[i])));
    }
  }
  std::string out;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      const std::string padding(widths[i] - width_of(cell), ' ');
      absl::StrAppend(&out, i > 0 ? "  " : "", i < left ? cell + padding : padding + cell);
    }
    out.erase(out.find_last_not_of(' ') + 1);
    out += '\n';
  }
  return out;
}

std::string html_table(const std::vector<std::vector<std::string>>& rows, size_t left) {
  std::string out = "<table>\n";
  for (const std::vector<std::string>& row : rows) {
    const char* cell = &row == rows.data() ? "th" : "td";
    out += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppendFormat(&out, R"(<%s style="text-align: %s">%s</%s>)", cell,
                            i < left ? "left" : "right", html_text(row[i]), cell);
    }
    out += "</tr>\n";
  }
  return out + "</table>\n";
}

std::string html_text(std::string_view text) {
  return absl::StrReplaceAll(printable(text), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
}

}  // namespace aleator::internal
