# Compiles the sources of each folder under `root` a few dozen at a time. Nearly all of a file's time goes into the
# templates of ATen, JSON and the standard library, which a batch instantiates once. -DCMAKE_UNITY_BUILD=OFF compiles
# each file alone.
function(compile_in_batches target root)
  if(DEFINED CMAKE_UNITY_BUILD AND NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/${root} OUTPUT_VARIABLE path)
    string(REGEX MATCH "^[a-z]+" folder ${path})
    list(LENGTH in_${folder} earlier)
    list(APPEND in_${folder} ${source})
    math(EXPR batch "${earlier} / 34")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()
