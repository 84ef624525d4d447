#pragma once

#include <string_view>

/// Text that the build compiles in (cmake/Embed.cmake).
namespace unseen::embedded {

extern const std::string_view version;
/// Changes with any source file that features depend on.
extern const std::string_view source_digest;
extern const std::string_view report_css;
extern const std::string_view report_js;
/// One line per ImageNet-1k output, in order: WordNet id, a tab, the names.
extern const std::string_view imagenet_classes;

}  // namespace unseen::embedded
