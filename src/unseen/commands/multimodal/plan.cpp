#include "unseen/commands/multimodal/plan.h"

#include <set>

#include "unseen/core/digest.h"
#include "unseen/core/format.h"

namespace unseen::multimodal {
namespace {

/// What reading a frame showed.
struct Record {
  Kinds has;
  std::string picture;  ///< The digest of its first image,
  std::string whole;    ///< and of all of it.
  at::Tensor pixels;    ///< Of each part.
};

std::vector<Record> read_all(const FrameSet& frames, const Runtime& runtime) {
  std::vector<Record> records(frames.entries.size());
  Progress progress(runtime.progress, {.task = "Checking the frames", .unit = "frame", .total = std::ssize(records)});
  runtime.for_each(std::ssize(records), [&](int64_t row) {
    const Frame frame = frames.entries[row].read();
    Record& record = records[row];
    for (const Kind kind : {rgb, depth, keypoints, mask}) {
      record.has[kind] = frame[kind].defined();
      const std::string digest = record.has[kind] ? sha256(bytes_of(frame[kind].contiguous())) : "";
      if (record.picture.empty()) record.picture = digest;
      record.whole = sha256(record.whole + digest);
    }
    if (record.has[mask]) {
      record.pixels = frame[mask].flatten().bincount({}, ignored).narrow(0, 0, std::ssize(frames.parts)).clone();
      record.has[mask] = record.pixels.any().item<bool>();
    }
    progress.advance();
  });
  return records;
}

Indices rows_of(const FrameSet& frames, const Strings& splits) {
  return indices_where(std::ssize(frames.entries),
                       [&](int64_t row) { return contains(splits, frames.entries[row].split); });
}

/// The training frames, without those that are test frames too.
Indices training_rows(Plan& plan, const std::vector<Record>& records) {
  std::set<std::string> tested;
  for (const int64_t row : plan.test) tested.insert(records[row].picture);
  Indices rows = rows_of(plan.frames, {"train", ""});
  Strings copies;
  std::erase_if(rows, [&](int64_t row) {
    if (tested.contains(records[row].picture)) copies.push_back(plan.frames.entries[row].name);
    return tested.contains(records[row].picture);
  });
  if (!copies.empty())
    plan.frames.notes.push_back(sformat("{} left out of training for being test frames too: {}.",
                                        counted(std::ssize(copies), "frame"), listed(copies, 3)));
  return rows;
}

void choose_test(Plan& plan, const std::string& source) {
  plan.test = rows_of(plan.frames, {"test"});
  if (plan.test.empty()) plan.test = rows_of(plan.frames, {"val"});
  if (plan.test.empty()) {
    throw Error(
        source, "none of its frames is marked for testing",
        "add a column 'split' of train and test that keeps each person on one side; or use --protocol pretrain");
  }
  const int64_t usable = std::ssize(plan.with(plan.with(plan.test, mask), plan.tested));
  const std::string needed = sformat("both a mask and {}", kind_names[plan.tested]);
  if (usable == 0)
    throw Error(source, "none of its test frames has " + needed, "give some that have, or choose another --protocol");
  if (usable < std::ssize(plan.test))
    plan.frames.notes.push_back(sformat("Only {} of the {} have {}, and are scored.", usable,
                                        counted(std::ssize(plan.test), "test frame"), needed));
}

/// `source` is the modality that labelled frames must have, if it matters.
void choose_labelled(Plan& plan, const Indices& train, std::optional<Kind> source, const MultimodalOptions& options,
                     uint64_t seed) {
  Indices& labelled = plan.labelled = plan.with(source ? plan.with(train, *source) : train, mask);
  if (labelled.empty() || (!source && plan.with(labelled, plan.tested).empty())) {
    throw Error(options.data,
                sformat("none of its training frames has both a mask and {}", kind_names[source.value_or(plan.tested)]),
                "give some that have, or choose another --protocol");
  }
  Random(seed, "labels").shuffle(labelled);
  labelled.resize(std::max<int64_t>(std::llround(options.label_share * std::ssize(labelled)), 1));
  if (source && source != plan.tested) {
    const auto paired = [&](const Indices& rows) { return std::ssize(plan.with(plan.with(rows, rgb), depth)); };
    if (paired(train) == paired(labelled)) {
      labelled.resize((labelled.size() + 1) / 2);
      plan.frames.notes.emplace_back(
          "Half of the training masks are not used, since only frames without labels link rgb to depth. --unlabelled "
          "gives such frames.");
    }
    if (paired(train) == paired(labelled))
      throw Error(options.data, "too few of its training frames have both rgb and depth to link the two",
                  "give more, or use --protocol transfer");
    for (const int64_t row : labelled) plan.has[row][plan.tested] = false;
  }
  std::ranges::sort(labelled);
}

}  // namespace

Plan::Plan(const MultimodalOptions& options, const Runtime& runtime)
    : frames(open_frames(options.data, options.frames)),
      tested(options.protocol.ends_with("rgb") || options.modality == "rgb" ? rgb : depth) {
  const std::vector<Record> records = read_all(frames, runtime);
  for (size_t row = 0; row < records.size(); ++row) {
    has.push_back(records[row].has);
    digest = sha256(digest + records[row].whole + frames.entries[row].split);
  }
  if (options.scores()) choose_test(*this, options.data);
  const Indices rows = training_rows(*this, records);
  if (options.scores()) {
    const std::optional source = options.protocol.starts_with("only") ? std::nullopt
                                                                      : std::optional(options.transfers() ? tested
                                                                                      : tested == rgb     ? depth
                                                                                                          : rgb);
    choose_labelled(*this, rows, source, options, runtime.seed);
    test = with(with(test, mask), tested);
    at::Tensor pixels = at::empty({std::ssize(frames.parts)}, at::kDouble).zero_();
    for (const int64_t row : labelled) pixels += records[row].pixels;
    part_weights = (pixels / pixels.sum() + 1.02).log().reciprocal().to(at::kFloat);  // Paszke et al. 2016
  }
  std::ranges::set_difference(rows, labelled, std::back_inserter(unlabelled));
  for (const int64_t row : unlabelled) has[row][mask] = false;
  const auto links = [&](int64_t row) { return Kinds(has[row]).reset(mask).count() > 1; };
  if (options.objectives.back() != "none" && std::ranges::none_of(rows, links))
    throw Error(options.data, "none of its training frames has two of rgb, depth and keypoints", "give some that have");
}

Indices Plan::train() const {
  Indices rows;
  std::ranges::merge(labelled, unlabelled, std::back_inserter(rows));
  return rows;
}

Indices Plan::with(const Indices& rows, Kind kind) const {
  Indices some;
  std::ranges::copy_if(rows, std::back_inserter(some), [&](int64_t row) { return has[row][kind]; });
  return some;
}

Frame Plan::read(int64_t row, Kinds kinds) const {
  Frame frame = frames.entries[row].read();
  for (size_t kind = 0; kind < frame.size(); ++kind) {
    if (!kinds[kind] || !has[row][kind]) frame[kind] = at::Tensor();
  }
  return frame;
}

}  // namespace unseen::multimodal
