#include "unseen/data/imagenet_variants.h"

#include <regex>

namespace unseen {
namespace {

/// From numbers and inclusive ranges: "1-3 7".
Indices outputs_in(std::string_view ranges) {
  Indices outputs;
  for (const std::string& range : split(ranges, ' ')) {
    const Strings ends = split(range, '-');
    for (int64_t output = std::stoll(ends.front()); output <= std::stoll(ends.back()); ++output)
      outputs.push_back(output);
  }
  return outputs;
}

}  // namespace

const Indices& imagenet_r_outputs() {
  static const Indices outputs = outputs_in(
      "1-2 4 6 8-9 11 13 22-23 26 29 31 39 47 63 71 76 79 84 90 94 96-97 99-100 105 107 113 122 125 130 132 144-145 "
      "147-148 150-151 155 160-163 171-172 178 187 195 199 203 207-208 219 231-232 234-235 242 245 247 250-251 254 "
      "259-260 263 265 267 269 276-277 281 288-289 291-293 296 299 301 308-311 314-315 319 323 327 330 334-335 337-338 "
      "340-341 344 347 353 355 361-362 365-368 372 388 390 393 397 401 407 413-414 425 428 430 435 437 441 447-448 457 "
      "462-463 469-472 476 483 487 515 546 555 558 570 579 583 587 593-594 596 609 613 617 621 629 637 657-658 701 717 "
      "724 763 768 774 776 779-780 787 805 812 815 820 824 833 847 852 866 875 883 889 895 907 928 931-934 936-937 943 "
      "945 947-949 951 953-954 957 963 965 967 980-981 983 988");
  return outputs;
}

const Indices& imagenet_a_outputs() {
  static const Indices outputs = outputs_in(
      "6 11 13 15 17 22-23 27 30 37 39 42 47 50 57 70-71 76 79 89-90 94 96-97 99 105 107-108 110 113 124-125 130 132 "
      "143-144 150-151 207 234-235 254 277 283 287 291 295 298 301 306-311 313-315 317 319 323-324 326-327 330 334-336 "
      "347 361 363 372 378 386 397 400-402 404 407 411 416-417 420 425 428 430 437-438 445 456-457 461-462 470 472 483 "
      "486 488 492 496 514 516 528 530 539 542-543 549 552 557 561-562 569 572-573 575 579 589 606-607 609 614 626-627 "
      "640-643 658 668 677 682 684 687 701 704 719 736 746 749 752 758 763 765 768 773-774 776 779-780 786 792 797 "
      "802-804 813 815 820 823 831 833 835 839 845 847 850 859 862 870 879-880 888 890 897 900 907 913 924 932-934 937 "
      "943 945 947 951 954 956-957 959 971-972 980-981 984 986-988");
  return outputs;
}

const std::vector<Category>& imagenet9_categories() {
  static const std::vector<Category> all = {
      {"dog", outputs_in("151-170 173-268")},
      {"bird", outputs_in("7-24 87-100 127-146")},
      {"vehicle", outputs_in("407-408 428 436 444 468 511 547 555 561 565 569 573 586 603 609 612 627 656 661 665 "
                             "670-671 675 690 705 717 734 751 757 791 802-803 817 820 829 847 864 866-867 870 880")},
      {"reptile", outputs_in("33-68")},
      {"carnivore", outputs_in("269-280 286-299 356-362 387-388")},
      {"insect", outputs_in("300-326")},
      {"instrument",
       outputs_in(
           "401-402 420 432 486 494 513 541 546 558 566 577 579 593-594 641-642 683-684 687 699 776 822 875 881 889")},
      {"primate", outputs_in("365-384")},
      {"fish", outputs_in("0-6 389-397")}};
  return all;
}

std::optional<int64_t> imagenet9_class(const std::string& folder) {
  const std::string name = folded(folder);
  for (int64_t i = 0; const Category& category : imagenet9_categories()) {
    if (name.starts_with("0" + std::to_string(i) + " ") && name.ends_with(" " + category.name)) return i;
    ++i;
  }
  return std::nullopt;
}

const std::vector<Category>& shape_categories() {
  static const std::vector<Category> all = {
      {"airplane", outputs_in("404")},
      {"bear", outputs_in("294-297")},
      {"bicycle", outputs_in("444 671")},
      {"bird", outputs_in("8 10-16 18-20 22-24 80-83 87-96 98-100 127-133 135-145")},
      {"boat", outputs_in("472 554 625 814 914")},
      {"bottle", outputs_in("440 720 737 898-899 901 907")},
      {"car", outputs_in("436 511 817")},
      {"cat", outputs_in("281-286")},
      {"chair", outputs_in("423 559 765 857")},
      {"clock", outputs_in("409 530 892")},
      {"dog", outputs_in("152-191 193-203 205-226 228-241 243-250 252-257 259 261-263 265-268")},
      {"elephant", outputs_in("385-386")},
      {"keyboard", outputs_in("508 878")},
      {"knife", outputs_in("499")},
      {"oven", outputs_in("766")},
      {"truck", outputs_in("555 569 656 675 717 734 864 867")}};
  return all;
}

std::optional<std::array<int64_t, 2>> shape_and_texture(const std::string& path) {
  static const std::regex pattern("([a-z]+)[0-9]+ ([a-z]+)[0-9]+");
  const std::string stem = folded(fs::path(path).stem().string());
  std::smatch match;
  if (!std::regex_match(stem, match, pattern)) return std::nullopt;
  const std::vector<Category>& all = shape_categories();
  const auto find = [&](size_t part) { return std::ranges::find(all, match.str(part), &Category::name) - all.begin(); };
  if (std::max(find(1), find(2)) == std::ssize(all)) return std::nullopt;
  return std::array<int64_t, 2>{find(1), find(2)};
}

}  // namespace unseen
