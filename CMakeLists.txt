cmake_minimum_required(VERSION 3.22)
project(unseen VERSION 0.1.0 LANGUAGES CXX)

option(UNSEEN_TESTS "Build the tests and the benchmarks" OFF)
option(UNSEEN_PYTHON "Build the Python package" ON)
option(UNSEEN_HDF5 "Read and write point clouds as HDF5" ON)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/Dependencies.cmake)
if(NOT UNSEEN_BUNDLE)
  find_package(CLI11 REQUIRED)
endif()
find_path(BOOST_MATH_INCLUDE_DIR boost/math/special_functions/beta.hpp REQUIRED)
include(cmake/Batches.cmake)
include(cmake/Embed.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/unseen/*.cpp)
# Loops over pixels, points and rows of distances rely on the auto-vectoriser.
file(GLOB loop_sources CONFIGURE_DEPENDS src/unseen/data/corruptions/*.cpp src/unseen/data/clouds/*.cpp
  src/unseen/metrics/kmeans.cpp src/unseen/metrics/knn_index.cpp src/unseen/metrics/ssim.cpp)
list(REMOVE_ITEM library_sources ${loop_sources})
add_library(unseen STATIC ${library_sources})
target_include_directories(unseen PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src>)
target_compile_features(unseen PUBLIC cxx_std_20)
target_include_directories(unseen SYSTEM PRIVATE ${BOOST_MATH_INCLUDE_DIR})
target_compile_options(unseen PUBLIC "$<BUILD_INTERFACE:-Wall;-Wextra;-Wno-missing-field-initializers;-Wno-psabi>")
target_compile_definitions(unseen PUBLIC "$<BUILD_INTERFACE:AT_PER_OPERATOR_HEADERS;TORCH_ASSERT_ONLY_METHOD_OPERATORS>")
target_link_libraries(unseen
  PUBLIC torch::cpu nlohmann_json::nlohmann_json
  PRIVATE unseen::vips PkgConfig::hwy CURL::libcurl OpenSSL::Crypto ZLIB::ZLIB LibArchive::LibArchive
    tomlplusplus::tomlplusplus)
if(TARGET PkgConfig::hdf5)
  target_link_libraries(unseen PRIVATE PkgConfig::hdf5)
  set_source_files_properties(src/unseen/formats/hdf5.cpp PROPERTIES COMPILE_DEFINITIONS UNSEEN_HDF5)
endif()
# As flags rather than a library, so that the program shares the OpenMP runtime that the torch wheel ships.
target_compile_options(unseen PUBLIC ${OpenMP_CXX_FLAGS})
target_link_options(unseen PUBLIC ${OpenMP_CXX_FLAGS})
compile_in_batches(unseen src/unseen)

# These define macros that change what headers expand to.
file(GLOB standalone_sources CONFIGURE_DEPENDS src/unseen/ops/kernels/*.cpp
  src/unseen/core/format.cpp src/unseen/core/gloo.cpp src/unseen/ops/backward.cpp)
set_source_files_properties(${standalone_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
foreach(header algorithm common/error context rendezvous/store transport/device)
  file(CONFIGURE OUTPUT gloo_headers/gloo/${header}.h CONTENT "#include <gloo_declarations.h>\n")
endforeach()
set_source_files_properties(src/unseen/core/gloo.cpp PROPERTIES
  INCLUDE_DIRECTORIES "${PROJECT_BINARY_DIR}/gloo_headers;${PROJECT_SOURCE_DIR}/cmake"
  COMPILE_OPTIONS "-isystem${UNSEEN_TORCH_DIR}/include/torch/csrc/api/include")  # For older versions of torch.
# Kernels keep pairs of bf16 numbers, and bytes, in floats.
file(GLOB kernel_sources CONFIGURE_DEPENDS src/unseen/ops/kernels/*.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS -fno-strict-aliasing)

add_library(unseen_loops OBJECT ${loop_sources})
foreach(property INCLUDE_DIRECTORIES COMPILE_DEFINITIONS COMPILE_OPTIONS)
  set_property(TARGET unseen_loops PROPERTY ${property} $<TARGET_PROPERTY:unseen,${property}>)
endforeach()
target_link_libraries(unseen_loops PRIVATE torch::cpu)
target_compile_options(unseen_loops PRIVATE -O3 -fno-trapping-math)
compile_in_batches(unseen_loops src)
target_sources(unseen PRIVATE $<TARGET_OBJECTS:unseen_loops>)

embed_text(unseen version TEXT ${PROJECT_VERSION})
embed_text(unseen report_css FILE src/unseen/report/assets/report.css)
embed_text(unseen report_js FILE src/unseen/report/assets/report.js)
embed_imagenet_classes(unseen)
embed_digest(unseen source_digest core ops formats data models features)

# All of the command but its main(), since the Python package holds the command too.
file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX /main.cpp$)
add_library(unseen_program STATIC ${cli_sources})
target_link_libraries(unseen_program PUBLIC unseen PRIVATE CLI11::CLI11)
compile_in_batches(unseen_program src)

if(UNSEEN_PYTHON)
  include(cmake/PythonPackage.cmake)
endif()
if(NOT SKBUILD)
  add_executable(unseen_cli src/cli/main.cpp)
  set_target_properties(unseen_cli PROPERTIES OUTPUT_NAME unseen)
  target_link_libraries(unseen_cli PRIVATE unseen_program)
  include(cmake/Install.cmake)
endif()
if(UNSEEN_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
