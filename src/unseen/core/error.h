#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace unseen {

/// A fault that the user can mend: the file or option concerned, what is wrong with it, and what to do.
class Error : public std::runtime_error {
 public:
  Error(const std::string& where, std::string cause, std::string remedy)
      : std::runtime_error(where.empty() ? cause : where + ": " + cause),
        cause_(std::move(cause)),
        remedy_(std::move(remedy)) {}

  const std::string& cause() const { return cause_; }
  const std::string& remedy() const { return remedy_; }

 private:
  std::string cause_;
  std::string remedy_;
};

}  // namespace unseen
