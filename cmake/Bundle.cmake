# The libraries in the folder that scripts/bundle.sh packs, under the names that Dependencies.cmake would give them.

function(bundled target)
  add_library(${target} INTERFACE IMPORTED)
  target_include_directories(${target} INTERFACE ${UNSEEN_BUNDLE}/include)
  foreach(name IN LISTS ARGN)
    file(GLOB library ${UNSEEN_BUNDLE}/lib/lib${name}.so.* ${UNSEEN_BUNDLE}/lib/lib${name}.a)
    target_link_libraries(${target} INTERFACE ${library})
  endforeach()
endfunction()

bundled(CLI11::CLI11)
bundled(CURL::libcurl curl)
bundled(GTest::gtest_main gtest_main gtest)
bundled(LibArchive::LibArchive archive)
bundled(nlohmann_json::nlohmann_json)
bundled(OpenSSL::Crypto crypto)
bundled(PkgConfig::hwy hwy)
bundled(tomlplusplus::tomlplusplus)
bundled(unseen::vips vips gobject-2.0 glib-2.0)
bundled(ZLIB::ZLIB z)
set(BOOST_MATH_INCLUDE_DIR ${UNSEEN_BUNDLE}/include)
# Only the older kind of search path also serves the libraries that these need.
add_link_options(LINKER:--disable-new-dtags)
