cmake_minimum_required(VERSION 3.15)
project(heat C)

find_package(rocsys REQUIRED)
add_executable(heat heat.c)
target_link_libraries(heat rocsys::rocsys m)
