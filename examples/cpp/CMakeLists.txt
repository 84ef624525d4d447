cmake_minimum_required(VERSION 3.22)
project(best_layer LANGUAGES CXX)

find_package(unseen REQUIRED)
add_executable(best_layer main.cpp)
target_link_libraries(best_layer PRIVATE unseen::unseen)
