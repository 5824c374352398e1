// A program as JSON. docs/files.md describes the document.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "aleator/dispatch/files/internal/archive.h"
#include "aleator/dispatch/program/program.h"

namespace aleator::internal {

inline constexpr Format kProgramFormat{"aleator.program", 1};

// Appends a buffer for each constant.
nlohmann::json encode_code(std::string_view operation, const Code& code,
                           std::vector<at::Tensor>& buffers);
// Throws unless its strings are valid UTF-8.
std::string text_of_document(std::string_view operation, const nlohmann::json& document);

// Throws JSON's exceptions where a key is missing, and errors that start with `where` for the rest.
Code decode_code(const std::string& where, const nlohmann::json& document,
                 const std::vector<at::Tensor>& buffers, const Program::LoadOptions& options);

}  // namespace aleator::internal
