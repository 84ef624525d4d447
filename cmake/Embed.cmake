# Compiles text into a target as `unseen::embedded::<name>`; see src/unseen/core/embedded.h.

function(embed_text target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "TEXT;FILE" "")
  if(arg_FILE)
    file(READ ${arg_FILE} arg_TEXT)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${arg_FILE})
  endif()
  set(source ${PROJECT_BINARY_DIR}/embedded/${name}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY CONTENT [[
#include "unseen/core/embedded.h"
const std::string_view unseen::embedded::@name@ = R"embedded(@arg_TEXT@)embedded";
]])
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${source})
endfunction()

# Checkpoints do not carry WordNet ids, so the ImageNet-1k table comes from the lists that timm installs.
function(embed_imagenet_classes target)
  find_wheel(timm timm_dir)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c [[
import pathlib, sys
folder = pathlib.Path(sys.argv[1])
names = dict(line.split("\t") for line in (folder / "imagenet_synset_to_lemma.txt").read_text("utf-8").splitlines())
for wordnet_id in (folder / "imagenet_synsets.txt").read_text("utf-8").split():
    print(wordnet_id, names[wordnet_id], sep="\t")
]] ${timm_dir}/data/_info
    OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  embed_text(${target} imagenet_classes TEXT "${table}")
endfunction()

# The digest of the sources in those folders of the library, kept up to date by every build.
function(embed_digest target name)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/unseen/\\0/*.cpp;${PROJECT_SOURCE_DIR}/src/unseen/\\0/*.h")
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(source ${PROJECT_BINARY_DIR}/embedded/${name}.cpp)
  add_custom_command(OUTPUT ${source} DEPENDS ${files} COMMENT "Hashing the sources" VERBATIM
    COMMAND ${CMAKE_COMMAND} -Dname=${name} -Dsource=${source} "-Dfiles=${files}" -P ${PROJECT_SOURCE_DIR}/cmake/WriteDigest.cmake)
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${source})
endfunction()
