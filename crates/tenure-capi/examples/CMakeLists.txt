# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build

cmake_minimum_required(VERSION 3.13)
project(tenure_examples C CXX)
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)

find_package(tenure REQUIRED)

add_executable(list list.c)
target_link_libraries(list PRIVATE tenure::tenure)

add_executable(expressions expressions.cpp)
target_link_libraries(expressions PRIVATE tenure::tenure)

add_executable(list_static list.c)
target_link_libraries(list_static PRIVATE tenure::static)

add_executable(expressions_static expressions.cpp)
target_link_libraries(expressions_static PRIVATE tenure::static)
