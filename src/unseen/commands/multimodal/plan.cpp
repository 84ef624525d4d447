#include "unseen/commands/multimodal/plan.h"

#include <set>

#include "unseen/core/digest.h"
#include "unseen/core/format.h"

namespace unseen::multimodal {
namespace {

/// What reading a frame showed.
struct Record {
  Kinds has;
  Strings pictures;   ///< The digests of its images,
  std::string whole;  ///< and of all of it.
  at::Tensor pixels;  ///< Of each part.
};

std::vector<Record> read_all(const FrameSet& frames, Kinds kinds, const Runtime& runtime) {
  std::vector<Record> records(frames.entries.size());
  Progress progress(runtime.progress, {.task = "Checking the frames", .unit = "frame", .total = std::ssize(records)});
  runtime.for_each(std::ssize(records), [&](int64_t row) {
    const Frame frame = frames.entries[row].read(kinds);
    Record& record = records[row];
    for (const Kind kind : {rgb, depth, keypoints, mask}) {
      record.has[kind] = frame[kind].defined() && (kind != depth || frame[depth].any().item<bool>());
      const std::string digest = record.has[kind] ? sha256(bytes_of(frame[kind].contiguous())) : "";
      if (kind <= depth && record.has[kind]) record.pictures.push_back(digest);
      record.whole = sha256(record.whole + digest);
    }
    if (record.pictures.empty())
      throw Error(frames.entries[row].name, "its depth map is empty, and it has no rgb image", "remove the frame");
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

Indices without(const Indices& rows, const Indices& some) {
  Indices rest;
  std::ranges::set_difference(rows, some, std::back_inserter(rest));
  return rest;
}

/// Takes out of `rows` the suspects that share an image with one of the `originals`.
void drop_copies(Indices& rows, const Indices& suspects, const Indices& originals, const char* kind,
                 const std::vector<Record>& records, FrameSet& frames) {
  std::set<std::string> known;
  for (const int64_t row : originals) known.insert(records[row].pictures.begin(), records[row].pictures.end());
  std::set<int64_t> copies;
  Strings names;
  for (const int64_t row : suspects) {
    if (std::ranges::none_of(records[row].pictures, [&](const std::string& own) { return known.contains(own); }))
      continue;
    copies.insert(row);
    names.push_back(frames.entries[row].name);
  }
  std::erase_if(rows, [&](int64_t row) { return copies.contains(row); });
  if (!names.empty())
    frames.notes.push_back(sformat("{} left out of training for being {} frames too: {}.",
                                   counted(std::ssize(names), "frame"), kind, listed(names, 3)));
}

/// Without copies of the frames that are held out, or copies that would give back what labelled frames are denied.
Indices training_rows(Plan& plan, const std::vector<Record>& records) {
  Indices rows = rows_of(plan.frames, {"train", ""});
  drop_copies(rows, rows, rows_of(plan.frames, {"test", "val"}), "test", records, plan.frames);
  drop_copies(rows, without(rows, plan.with(rows, mask)), plan.with(rows, mask), "labelled", records, plan.frames);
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

/// `source` is the image that labelled frames must have, or `mask` if either will do.
void choose_labelled(Plan& plan, const Indices& train, Kind source, const MultimodalOptions& options, uint64_t seed) {
  Indices& labelled = plan.labelled = plan.with(plan.with(train, source), mask);
  for (const Kind image : images) {
    if (source == other_image(image) || !plan.with(labelled, image).empty()) continue;
    throw Error(options.data, sformat("none of its training frames has both a mask and {}", kind_names[image]),
                "give some that have, or choose another --protocol");
  }
  Random(seed, "labels").shuffle(labelled);
  labelled.resize(std::max<int64_t>(std::llround(options.label_share * std::ssize(labelled)), 1));
  if (source != mask && source != plan.tested) {
    const auto paired = [&](const Indices& rows) { return std::ssize(plan.with(plan.with(rows, rgb), depth)); };
    if (paired(labelled) > 0 && is_sliver(paired(train) - paired(labelled), paired(train))) {
      labelled.resize((labelled.size() + 1) / 2);
      plan.frames.notes.emplace_back(
          "Half of the training masks are not used, since only frames without labels link rgb to depth, and there are "
          "too few. --unlabelled gives such frames.");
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
  const std::vector<Record> records = read_all(frames, Kinds().set().set(mask, options.scores()), runtime);
  for (size_t row = 0; row < records.size(); ++row) {
    has.push_back(records[row].has);
    digest = sha256(digest + records[row].whole + frames.entries[row].split);
  }
  if (options.scores()) choose_test(*this, options.data);
  Indices rows = training_rows(*this, records);
  if (options.scores()) {
    const Kind source = options.protocol.starts_with("only") ? mask
                        : options.transfers()                ? tested
                                                             : other_image(tested);
    choose_labelled(*this, rows, source, options, runtime.seed);
    drop_copies(rows, without(rows, labelled), labelled, "labelled", records, frames);  // Of masks that were set aside.
    test = with(with(test, mask), tested);
    at::Tensor pixels = at::empty({std::ssize(frames.parts)}, at::kDouble).zero_();
    for (const int64_t row : labelled) pixels += records[row].pixels;
    part_weights = (pixels / pixels.sum() + 1.02).log().reciprocal().to(at::kFloat);  // Paszke et al. 2016
  }
  unlabelled = without(rows, labelled);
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

Frame Plan::read(int64_t row, Kinds kinds) const { return frames.entries[row].read(kinds & has[row]); }

}  // namespace unseen::multimodal
