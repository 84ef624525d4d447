#include "unseen/data/columns.h"

#include <cmath>
#include <map>

#include "unseen/core/format.h"

namespace unseen {
namespace {

/// What a column may be called, the likeliest name first, unless the user has named it.
Strings column_names(const std::string& chosen, std::string_view usual) {
  return chosen.empty() ? split(usual, ',') : Strings{chosen};
}

size_t find_column(const Strings& header, const Strings& names) {
  const auto key = [](const std::string& name) { return replaced(replaced(folded(name), " ", ""), "#", ""); };
  for (const std::string& name : names) {
    const auto cell = std::ranges::find(header, key(name), key);
    if (cell != header.end()) return cell - header.begin();
  }
  return absent;
}

}  // namespace

Columns find_columns(const Strings& header, const DataOptions& options) {
  return {
      .path = find_column(header, column_names(options.path_column,
                                               "path,filepath,imagepath,imgpath,filename,file,"
                                               "imagefile,image,img,imagename")),
      .label = find_column(header, column_names(options.label_column, "label,class,classname,labels,category,target")),
      .split = find_column(header, {"split", "subset", "set"}),
      .group = find_column(header, column_names(options.group_column,
                                                "group,groupid,patient,patientid,subject,"
                                                "subjectid,video,videoid")),
      .count = header.size(),
      .named = true};
}

std::string whole_number_or_text(const std::string& cell) {
  if (const std::optional<double> number = parse_number(cell);
      number && *number == std::floor(*number) && cell.find("00e+") != std::string::npos)
    return sformat("{:.0f}", *number);
  const size_t point = cell.find('.');
  const bool whole = point != std::string::npos && cell.find_first_not_of('0', point + 1) == std::string::npos;
  return whole && parse_integer(cell.substr(0, point)) ? cell.substr(0, point) : cell;
}

void unify_spellings(Listing& listing) {
  std::map<std::string, int64_t> uses;
  for (const Entry& entry : listing.entries) ++uses[entry.label];
  std::map<std::string, Strings> spellings;
  for (const auto& [label, count] : uses) {
    const std::string key = folded(label);
    // Folding reads '-' as a space, which would also join "-2" with "2" and "A-" with "A".
    const bool literal = display_width(key) <= 1 || label.starts_with('-') || label.ends_with('-');
    spellings[literal ? label : key].push_back(label);
  }
  std::map<std::string, std::string> chosen;
  for (const auto& [key, labels] : spellings) {
    const std::string best = std::ranges::max(labels, {}, [&](const std::string& label) { return uses[label]; });
    for (const std::string& label : labels) chosen[label] = best;
    if (labels.size() > 1) listing.notes.push_back(sformat("The labels {} were read as one class.", listed(labels)));
  }
  for (Entry& entry : listing.entries) entry.label = chosen[entry.label];
}

}  // namespace unseen
