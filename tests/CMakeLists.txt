if(NOT UNSEEN_BUNDLE)
  find_package(GTest REQUIRED)
endif()

file(GLOB unit_sources CONFIGURE_DEPENDS */*_test.cpp)
add_executable(unit_tests ${unit_sources})
target_include_directories(unit_tests PRIVATE .)
target_link_libraries(unit_tests PRIVATE unseen GTest::gtest_main PkgConfig::hwy)
target_compile_options(unit_tests PRIVATE -O1)
compile_in_batches(unit_tests .)

add_executable(dump_pixels support/dump_pixels.cpp)
target_link_libraries(dump_pixels PRIVATE unseen)

add_executable(dump_step support/dump_step.cpp)
target_link_libraries(dump_step PRIVATE unseen)

# fuzz/run.py compiles this again, with the flags that it gets here.
add_library(fuzzed_parsers OBJECT EXCLUDE_FROM_ALL fuzz/parsers.cpp)
target_link_libraries(fuzzed_parsers PRIVATE unseen)

add_executable(best_layer ../examples/cpp/main.cpp)
target_link_libraries(best_layer PRIVATE unseen)
