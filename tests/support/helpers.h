#pragma once

#include <ATen/Context.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "unseen/core/files.h"
#include "unseen/core/tensor.h"

namespace unseen {

/// A folder that is removed at the end of the test.
class Scratch {
 public:
  Scratch() {
    std::string pattern = fs::temp_directory_path() / "unseen-test-XXXXXX";
    path_ = mkdtemp(pattern.data());
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { fs::remove_all(path_); }

  const fs::path& path() const { return path_; }
  fs::path write(const std::string& name, std::string_view content) const {
    write_file(path_ / name, content);
    return path_ / name;
  }

 private:
  fs::path path_;
};

/// The message of the Error that `action` throws, or nothing.
template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

inline testing::AssertionResult has(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << part << "\" is not in \"" << text << '"';
}

inline double relative_error(const at::Tensor& actual, const at::Tensor& expected) {
  EXPECT_EQ(actual.sizes(), expected.sizes());
  return ((actual.to(at::kDouble) - expected.to(at::kDouble)).norm() / expected.to(at::kDouble).norm()).item<double>();
}

/// Rows that take turns among the classes.
inline Indices cycling_classes(int64_t rows, int64_t classes) {
  Indices labels = first_indices(rows);
  for (int64_t& label : labels) label %= classes;
  return labels;
}

/// Unit Gaussians whose centres lie `distance` along one axis for each class.
inline at::Tensor blobs(const Indices& classes, int64_t width, double distance) {
  return at::randn({std::ssize(classes), width}).scatter_(1, to_tensor(classes).unsqueeze(1), distance, "add");
}

}  // namespace unseen
