#pragma once

#include "unseen/formats/table.h"

namespace unseen {

/// A table with a header and with numbers in its cells, as a spreadsheet in any language saves it.
class Sheet {
 public:
  /// The header is the first row that passes one of `openers`. `wanted` says, for an error, which columns it needs.
  Sheet(fs::path path, const std::vector<RowTest>& openers, const std::string& wanted);

  const fs::path& path() const { return path_; }
  const Strings& header() const { return header_; }
  const std::vector<TextRow>& rows() const { return rows_; }
  /// As `find_column`, but two of the same name are an error.
  size_t column(const Strings& names) const;

  /// "0.5", "0,5" or "50 %", of which the sign is ignored. Nothing for a cell that is empty, "NA" or the like.
  std::optional<double> number(const TextRow& row, size_t column) const;
  /// "12", "12.0" or "12,000".
  int64_t count(const TextRow& row, size_t column) const;

  bool flag(const TextRow& row, size_t column) const;

  Error fault(const TextRow& row, const std::string& cause, const std::string& remedy) const;

 private:
  Error misread(const TextRow& row, size_t column, const std::string& kind) const;

  fs::path path_;
  Strings header_;
  std::vector<TextRow> rows_;
};

/// Whether a cell says that there is no value.
bool is_blank(const std::string& cell);

/// 1 or 0, true or false, yes or no.
std::optional<bool> parse_flag(const std::string& cell);

/// The same for two cells that a spreadsheet, or a person, may have spelled differently.
std::string cell_key(const std::string& cell);

}  // namespace unseen
