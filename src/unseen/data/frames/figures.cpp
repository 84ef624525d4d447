#include "unseen/data/frames/figures.h"

#include "unseen/core/format.h"

namespace unseen::multimodal {
namespace {

constexpr int64_t side = 128;
constexpr int64_t training_figures = 1200;
constexpr int64_t test_figures = 300;

/// A colour; or a place in metres, with x to the right of the picture, y down and z away from the camera.
struct Triple {
  double x = 0;
  double y = 0;
  double z = 0;

  Triple operator+(Triple other) const { return {x + other.x, y + other.y, z + other.z}; }
  Triple operator-(Triple other) const { return *this + other * -1; }
  Triple operator*(double factor) const { return {x * factor, y * factor, z * factor}; }
  double dot(Triple other) const { return x * other.x + y * other.y + z * other.z; }
};

Triple any_colour(QuickRandom& random) { return {random.between(0, 1), random.between(0, 1), random.between(0, 1)}; }

struct Cloth {
  explicit Cloth(QuickRandom& random)
      : colour(any_colour(random)),
        stripe(random.below(3) == 0 ? any_colour(random) : colour),
        pitch(random.between(3, 9)) {}

  Triple at(int64_t row) const { return static_cast<int>(row / pitch) % 2 == 0 ? colour : stripe; }

  Triple colour;
  Triple stripe;
  double pitch;
};

struct Capsule {
  Triple from;
  Triple to;
  double radius;
  std::string part;
  Cloth cloth;
  double covered = 1;  ///< The share of its length that is under that cloth. The rest is skin.
};

struct Figure {
  std::array<Triple, joint_count> joints;
  std::vector<Capsule> capsules;
};

/// Straight down, then turned out to the side and forwards by those angles.
Triple direction(double out, double forwards) {
  return {std::sin(out), std::cos(out) * std::cos(forwards), -std::cos(out) * std::sin(forwards)};
}

/// Facing the camera, with the pelvis at the origin.
Figure any_figure(QuickRandom& random) {
  Figure figure;
  auto& joints = figure.joints;
  const Cloth shirt(random);
  const Cloth trousers = random.below(4) == 0 ? shirt : Cloth(random);
  const Cloth shoes(random);
  const double sleeves = random.between(0, 2.5);
  const double legs = random.between(0.3, 2.5);
  const double girth = random.between(0.85, 1.2);
  const auto add = [&](Triple from, Triple to, double radius, const std::string& part, const Cloth& cloth,
                       double covered = 1) {
    figure.capsules.push_back({from, to, radius * girth, part, cloth, covered});
  };
  const double lean = random.between(-0.25, 0.25);
  const Triple up = direction(lean, random.between(-0.4, 0.15)) * -1;
  joints[7] = up * 0.4;
  joints[8] = up * 0.56;
  joints[9] = joints[8] + direction(random.between(-0.3, 0.3), 0) * -0.16;
  add({}, {0, 0.05, 0}, 0.12, "crotch", trousers);
  add(up * 0.13, up * 0.2, 0.15, "lower spine", shirt);
  add(up * 0.33, joints[7], 0.165, "upper spine", shirt);
  add(joints[9] - up * 0.02, joints[9] + up * 0.03, 0.115, "head", shirt, -1);
  for (const double sign : {-1.0, 1.0}) {
    const std::string own = sign < 0 ? "right " : "left ";
    const auto joint = [&](int64_t right) -> Triple& { return joints[sign < 0 ? right : mirror_joints[right]]; };
    const double stride = random.between(-0.5, 1.0);
    const double spread = random.between(-0.05, 0.55);
    joint(2) = {sign * 0.12 * girth, 0.02, 0};
    joint(1) = joint(2) + direction(sign * spread, stride) * 0.42;
    const double bend = random.between(0, 1.2);
    joint(0) = joint(1) + direction(sign * (spread - random.between(0, 0.3)), stride - bend) * 0.4;
    add(joint(2), joint(2), 0.105, own + "hip", trousers);
    add(joint(2), joint(1), 0.085, own + "thigh", trousers, legs);
    add(joint(1), joint(1), 0.098, own + "knee", trousers, legs - 1);
    add(joint(1), joint(0), 0.072, own + "calf", trousers, legs - 1);
    add(joint(0), joint(0) + Triple{sign * 0.06, 0.03, -0.1}, 0.08, own + "foot", shoes);

    const double raised = random.between(0.1, 2.3);
    const double reach = random.between(-0.4, 1.0);
    joint(12) = up * 0.46 + Triple{std::cos(lean), -std::sin(lean), 0} * (sign * 0.21 * girth);
    joint(11) = joint(12) + direction(sign * raised, reach) * 0.31;
    const double flex = random.between(0, 0.8);
    joint(10) = joint(11) + direction(sign * (raised + random.between(-1.3, 1.3)), reach + flex) * 0.3;
    add(joint(12), joint(12), 0.095, own + "shoulder", shirt);
    add(joint(12), joint(11), 0.068, own + "arm", shirt, sleeves);
    add(joint(11), joint(11), 0.082, own + "elbow", shirt, sleeves - 1);
    add(joint(11), joint(10), 0.06, own + "forearm", shirt, sleeves - 1);
    add(joint(10), joint(10), 0.08, own + "hand", shirt, -1);
  }
  return figure;
}

/// Colours, and what is in front at each pixel.
class Canvas {
 public:
  explicit Canvas(QuickRandom& random)
      : light_{random.between(-0.7, 0.7), random.between(-0.7, 0.3), -0.7}, ambient_(random.between(0.3, 0.8)) {
    const Triple top = any_colour(random);
    const Triple bottom = any_colour(random);
    for (size_t i = 0; i < colours_.size(); ++i)
      colours_[i] = top + (bottom - top) * (static_cast<double>(i) / colours_.size());
  }

  /// Here all lengths are in pixels.
  void draw(const Capsule& capsule, Triple skin) {
    const auto& [from, to, radius, name, cloth, covered] = capsule;
    const auto part = static_cast<uint8_t>(std::ranges::find(body_parts(), name) - body_parts().begin());
    const Triple along = to - from;
    const auto first = [&](double a, double b) {
      return std::max<int64_t>(std::llround(std::min(a, b) - radius) - 1, 0);
    };
    const auto end = [&](double a, double b) {
      return std::min<int64_t>(std::llround(std::max(a, b) + radius) + 1, side);
    };
    for (int64_t row = first(from.y, to.y), rows = end(from.y, to.y); row < rows; ++row) {
      for (int64_t column = first(from.x, to.x), columns = end(from.x, to.x); column < columns; ++column) {
        const Triple offset = {column + 0.5 - from.x, row + 0.5 - from.y, 0};
        const double share = std::clamp(offset.dot(along) / (along.x * along.x + along.y * along.y + 1e-9), 0.0, 1.0);
        Triple normal = offset - along * share;
        const double rest = radius * radius - normal.x * normal.x - normal.y * normal.y;
        if (rest <= 0) continue;
        normal.z = -std::sqrt(rest);
        const double distance = from.z + along.z * share + normal.z;
        const int64_t at = row * side + column;
        if (parts_[at] != 0 && distance >= distances_[at]) continue;
        parts_[at] = part;
        distances_[at] = distance;
        colours_[at] =
            (share <= covered ? cloth.at(row) : skin) * (ambient_ + 0.6 * std::max(normal.dot(light_) / radius, 0.0));
      }
    }
  }

  /// With the noise of both sensors.
  Frame frame(double pixels_per_metre, QuickRandom& random) const {
    Frame frame = {at::empty({side, side, 3}, at::kByte),
                   at::empty({side, side, 3}, at::kByte).zero_(),
                   {},
                   to_tensor(parts_).view({side, side, 1})};
    auto* levels = frame[rgb].data_ptr<uint8_t>();
    auto* bytes = frame[depth].data_ptr<uint8_t>();
    const double distance = random.between(2, 4);
    for (size_t i = 0; i < parts_.size(); ++i, bytes += 3) {
      for (const double value : {colours_[i].x, colours_[i].y, colours_[i].z})
        *levels++ = static_cast<uint8_t>(std::clamp(255 * value + random.between(-8, 8), 0.0, 255.0));
      if (parts_[i] == 0) continue;
      const auto millimetres =
          static_cast<int>(1000 * (distance + distances_[i] / pixels_per_metre) + random.between(-8, 8));
      bytes[0] = millimetres / 256;
      bytes[1] = millimetres % 256;
    }
    return frame;
  }

 private:
  Triple light_;
  double ambient_;
  std::vector<Triple> colours_ = std::vector<Triple>(side * side);
  std::vector<double> distances_ = std::vector<double>(side * side);
  std::vector<uint8_t> parts_ = std::vector<uint8_t>(side * side);
};

Frame draw_figure(const std::string& name) {
  QuickRandom random(0, name);
  Canvas canvas(random);
  const auto anywhere = [&] { return Triple{random.between(0, side), random.between(0, side), 0}; };
  for (int64_t things = 3 + random.below(4); things > 0; --things)
    canvas.draw({anywhere(), anywhere(), random.between(2, 16), "background", Cloth(random)}, {});

  Figure figure = any_figure(random);
  const Triple skin = any_colour(random);
  const double turn = random.between(-0.8, 0.8);
  const double scale = side * random.between(0.38, 0.48);
  const Triple centre = {side * random.between(0.38, 0.62), side * random.between(0.45, 0.53), 0};
  const auto placed = [&](Triple point) {
    return centre + Triple{point.x * std::cos(turn) + point.z * std::sin(turn), point.y,
                           point.z * std::cos(turn) - point.x * std::sin(turn)} *
                        scale;
  };
  for (const Capsule& own : figure.capsules)
    canvas.draw({placed(own.from), placed(own.to), own.radius * scale, own.part, own.cloth, own.covered}, skin);
  Frame frame = canvas.frame(scale, random);
  std::vector<double> points;
  for (const Triple joint : figure.joints) points.insert(points.end(), {placed(joint).x, placed(joint).y, 1});
  frame[keypoints] = to_tensor(points).to(at::kFloat).view({joint_count, 3});
  return frame;
}

}  // namespace

FrameSet figures() {
  FrameSet set = {
      .parts = body_parts(),
      .notes = {"The figures are synthetic: they show how the methods behave, not what they reach on people."}};
  for (int64_t number = 0; number < training_figures + test_figures; ++number) {
    const std::string name = sformat("figure-{:04}", number);
    const bool trains = number < training_figures;
    set.entries.push_back({name, trains ? "train" : "test", [name, has_mask = !trains || number % 2 == 0](Kinds kinds) {
                             Frame frame = draw_figure(name);
                             for (const Kind kind : {rgb, depth, keypoints, mask}) {
                               if (!kinds[kind] || (kind == mask && !has_mask)) frame[kind] = at::Tensor();
                             }
                             return frame;
                           }});
  }
  return set;
}

}  // namespace unseen::multimodal
