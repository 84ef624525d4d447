#include <set>

#include "unseen/commands/command.h"
#include "unseen/core/format.h"
#include "unseen/data/vote_table.h"
#include "unseen/formats/sheet.h"
#include "unseen/metrics/estimate.h"
#include "unseen/metrics/selection_frequency.h"

namespace unseen {
namespace {

using Pools = std::map<std::string, std::vector<VotedImage>>;

Pools by_class(const fs::path& table) {
  Pools pools;
  for (const VotedImage& image : read_votes(table)) {
    if (image.label.empty()) throw Error(table, "it does not give the images' classes", "add a column 'label'");
    pools[cell_key(image.label)].push_back(image);
  }
  return pools;
}

std::vector<Votes> votes_of(const std::vector<VotedImage>& images) {
  std::vector<Votes> votes(images.size());
  std::ranges::transform(images, votes.begin(),
                         [](const VotedImage& image) { return Votes{image.selected, image.annotators}; });
  return votes;
}

/// The selection frequencies of one set of images.
struct Frequencies {
  void add(const std::vector<VotedImage>& images) {
    for (const Votes& votes : votes_of(images)) values.push_back(votes.frequency());
  }

  double mean() const { return mean_of(values).value; }

  Series histogram(const std::string& name) const {
    Series shares = {name, std::vector<Cell>(5, Cell{0.0})};
    for (const double value : values) {
      Json& share = shares.points[std::min<size_t>(static_cast<size_t>(5 * value + 1e-9), 4)].value;
      share = share.get<double>() + 1.0 / static_cast<double>(values.size());
    }
    return shares;
  }

  std::vector<double> values;
};

class SampleCommand final : public Command {
 public:
  void describe(Fields& fields) override {
    fields.add("votes", &votes_, "A table of candidates: path, label, selected, annotators")
        .positional()
        .required()
        .shown_as("FILE");
    fields.add("method", &method_, "Follow the original set's frequencies; draw above a threshold; or take the highest")
        .one_of({"matched-frequency", "threshold", "top-images"});
    fields.add("original", &original_, "The same table for the original test set, which matched-frequency needs")
        .shown_as("FILE");
    fields.add("per_class", &per_class_, "Images to choose in each class").between(1, 1'000'000);
    fields.add("threshold", &threshold_, "For --method threshold, the least share of annotators who chose a candidate")
        .between(0, 1);
    fields.add("least_annotators", &least_annotators_, "A candidate with fewer is not chosen");
    fields.add("exclude", &exclude_, "A table of paths not to choose, such as drop.csv of `unseen duplicates`")
        .shown_as("FILE");
  }

  Result run(Context& context) const override {
    const bool matches = method_ == "matched-frequency";
    if (matches && original_.empty())
      throw Error("", "--original is missing", "give the votes on the original test set, or another --method");
    if (method_ != "threshold" && threshold_ != SampleCommand().threshold_)
      throw Error("--threshold", "it is for another method", "add --method threshold");
    Pools candidates = by_class(votes_);
    Pools originals = original_.empty() ? Pools() : by_class(original_);
    Result result = {.title = "Which candidates make the new test set?"};
    Strings labels;
    for (const auto& [key, images] : candidates) labels.push_back(images.front().label);
    drop_unfit(candidates, result.notes);

    Table sample = {.id = "sample",
                    .columns = {{"path", "image"},
                                {"label", "class"},
                                {"selected", "selected by", Style::count},
                                {"annotators", "of", Style::count}}};
    std::map<std::string, Frequencies> sets;
    Strings short_of;
    Strings thin;
    for (size_t i = 0; const auto& [key, images] : candidates) {
      const std::string& label = labels[i++];
      const std::vector<VotedImage> own =
          originals.contains(key) ? originals.extract(key).mapped() : std::vector<VotedImage>();
      if (matches && own.empty())
        throw Error(original_, sformat("it has no image of the class '{}'", label),
                    "name the classes alike in both tables");
      if (matches && own.size() < 20) thin.push_back(label);
      const Random random(context.runtime.seed, "sample/" + key);
      Indices chosen = matches                  ? matched_frequency(votes_of(images), votes_of(own), per_class_, random)
                       : method_ == "threshold" ? above_threshold(votes_of(images), threshold_, per_class_, random)
                                                : top_images(votes_of(images), per_class_);
      if (std::ssize(chosen) < per_class_) short_of.push_back(sformat("{} ({})", label, chosen.size()));
      std::ranges::sort(chosen);
      for (const VotedImage& image : gathered(images, chosen)) {
        sample.rows.push_back({{image.name}, {image.label}, {image.selected}, {image.annotators}});
        result.values["images"].push_back({{"path", image.name},
                                           {"label", image.label},
                                           {"selected", image.selected},
                                           {"annotators", image.annotators}});
      }
      sets["sample"].add(gathered(images, chosen));
      sets["candidates"].add(images);
      if (!own.empty()) sets["original"].add(own);
    }
    if (!short_of.empty()) {
      throw Error(
          votes_, sformat("fewer than {} qualify in {}", counted(per_class_, "candidate"), listed(short_of, 20)),
          matches
              ? "collect more that are selected as often as the best original images: none stands in for a higher bin"
          : method_ == "threshold" ? "collect more, or lower --per-class or --threshold"
                                   : "collect more, or lower --per-class");
    }
    if (!originals.empty())
      result.notes.push_back(
          sformat("Not in the sample, for having no candidates: {}.", listed(keys_of(originals), 20)));
    if (!thin.empty())
      result.notes.push_back(
          sformat("Matched to fewer than 20 original images, which is a rough guide: {}.", listed(thin)));
    describe_sample(sets, sample, std::ssize(labels), result);
    return result;
  }

 private:
  void drop_unfit(Pools& candidates, Strings& notes) const {
    std::set<std::string> excluded;
    if (!exclude_.empty()) {
      const auto opens = [](const Strings& cells) { return find_column(cells, image_column_names()) != absent; };
      const std::vector<TextRow> rows = read_table(exclude_, {opens}).rows;
      if (rows.empty()) throw Error(exclude_, "it has no column of images", "give it the header 'path'");
      for (const TextRow& row : std::span(rows).subspan(1))
        excluded.insert(row.cell(find_column(rows[0].cells, image_column_names())));
    }
    const size_t barred = excluded.size();
    int64_t few_votes = 0;
    for (auto& [key, images] : candidates) {
      std::erase_if(images, [&](const VotedImage& image) { return excluded.erase(image.name) > 0; });
      few_votes += std::erase_if(images, [&](const VotedImage& image) { return image.annotators < least_annotators_; });
    }
    if (barred > 0 && excluded.size() == barred)
      throw Error(exclude_, sformat("none of its images, such as '{}', is among the candidates", *excluded.begin()),
                  "write the paths alike in both tables");
    if (!excluded.empty())
      notes.push_back(
          sformat("To be excluded, but not among the candidates: {}.", listed({excluded.begin(), excluded.end()})));
    if (few_votes == 0) return;
    notes.push_back(sformat("{} left out for having fewer than {}.", counted(few_votes, "candidate"),
                            counted(least_annotators_, "annotator")));
    if (std::ranges::all_of(candidates, [](const auto& pool) { return pool.second.empty(); }))
      throw Error(votes_, sformat("no candidate has {}", counted(least_annotators_, "annotator")),
                  "lower --least-annotators");
  }

  void describe_sample(const std::map<std::string, Frequencies>& sets, const Table& sample, int64_t classes,
                       Result& result) const {
    Table summary = {.reach = Reach::terminal,
                     .columns = {{"", "set"}, {"", "images", Style::count}, {"", "mean frequency", Style::score}}};
    LineChart chart = {"frequencies",
                       "Selection frequencies",
                       "The share of each set's images in each bin.",
                       "share of annotators who selected the image",
                       {"0-.2", ".2-.4", ".4-.6", ".6-.8", ".8-1"}};
    for (const auto& [name, frequencies] : sets) {
      summary.rows.push_back({{name}, {frequencies.values.size()}, {frequencies.mean()}});
      chart.series.push_back(frequencies.histogram(name));
      result.values["mean_frequency"][name] = frequencies.mean();
      result.highlights.push_back({name, sformat("{:.3f}", frequencies.mean()), "mean selection frequency"});
    }
    result.values.update({{"method", method_}, {"samples", sample.rows.size()}});
    result.subject = sformat("{} from {}", method_, short_path(votes_));
    result.verdict =
        sformat("Chose {} in {}, with a mean selection frequency of {:.3f}. --out saves them as sample.csv.",
                counted(std::ssize(sample.rows), "image"), counted(classes, "class"), sets.at("sample").mean());
    result.sections = {{"The sample",
                        "Votes that chose the images flatter them, so measure the set's frequencies with fresh ones.",
                        {summary, sample, chart}}};
  }

  std::string votes_;
  std::string method_ = "matched-frequency";
  std::string original_;
  int64_t per_class_ = 10;
  double threshold_ = 0.7;
  int64_t least_annotators_ = 10;
  std::string exclude_;
};

}  // namespace

CommandInfo sample_command() {
  return {.name = "sample",
          .summary = "Choose a new test set from candidates, by their annotators' votes",
          .example = "unseen sample candidates.csv --original original.csv --per-class 10 --out chosen/",
          .needs = Needs::threads,
          .files = {"sample.csv", "charts/frequencies.svg"},
          .make = make_command<SampleCommand>};
}

}  // namespace unseen
