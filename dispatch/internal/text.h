// Users' names in listings, JSON, DOT and HTML, where they must stay text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace aleator::internal {

// On one line and in valid UTF-8: control characters and stray bytes become escapes, as in `\n`.
std::string printable(std::string_view text);
// Printable, in double quotes, with quotes and backslashes escaped.
std::string quoted(std::string_view text);

// A JSON string literal. Stray bytes become escapes, as in `printable`.
std::string json_string(std::string_view text);
// A DOT string literal that shows these lines, each as `printable` would.
std::string dot_label(const std::vector<std::string>& lines);

// Columns under their headings, which are the first row. The first `left` columns are flush left.
std::string format_table(const std::vector<std::vector<std::string>>& rows, size_t left);
// The same as an HTML table.
std::string html_table(const std::vector<std::vector<std::string>>& rows, size_t left);
// Printable, as the text of an HTML element.
std::string html_text(std::string_view text);

}  // namespace aleator::internal
