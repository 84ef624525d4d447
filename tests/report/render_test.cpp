#include "unseen/report/render.h"

#include "support/helpers.h"

namespace unseen {

TEST(Csv, QuotesTextDefusesFormulasAndSplitsIntervals) {
  const Table table = {.columns = {{"name"}, {"score"}},
                       .rows = {{{"a,\"b\""}, {0.5, Interval{0.25, 0.75}}}, {{"=1+1"}, {}}, {{"-1"}, {-0.5}}}};
  EXPECT_EQ(render_csv(table), "name,score,score_low,score_high\n\"a,\"\"b\"\"\",0.5,0.25,0.75\n'=1+1,,,\n-1,-0.5,,\n");
}

TEST(Terminal, AlignsWideTextAndEndsWithTheVerdict) {
  const Table table = {.reach = Reach::everywhere,
                       .columns = {{"", "class"}, {"", "images", Style::count}},
                       .rows = {{{"書法"}, {1200}}, {{"\033x"}, {7}}}};
  EXPECT_EQ(render_terminal({.verdict = "Done.", .sections = {{.blocks = {table}}}}, /*styled=*/false),
            "  class  images\n  書法    1,200\n  \ufffdx          7\n\nDone.\n");
}

}  // namespace unseen
