cmake_minimum_required(VERSION 3.20)
project(tutorial CXX)

find_package(aleator REQUIRED)
add_executable(tutorial tutorial.cc)
target_link_libraries(tutorial PRIVATE aleator::aleator)
