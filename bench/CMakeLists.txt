add_executable(peak_rate peak_rate.cpp)
target_include_directories(peak_rate PRIVATE .)
target_link_libraries(peak_rate PRIVATE unseen PkgConfig::hwy)

add_executable(network_rate network_rate.cpp)
target_link_libraries(network_rate PRIVATE unseen_program)

add_executable(corruption_times corruption_times.cpp)
target_link_libraries(corruption_times PRIVATE unseen_program)
