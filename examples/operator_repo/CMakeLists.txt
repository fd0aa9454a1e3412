cmake_minimum_required(VERSION 3.16)
project(operator_repo CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(PYTHON python3 CACHE STRING "A Python that has tilecore")

# The tilers are exported again whenever an operator, the profile, the settings or a case changes.
set(GENERATED ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(TILERS ${GENERATED}/bias_swish_tiling.cpp ${GENERATED}/abs_max_tiling.cpp)
add_custom_command(
  OUTPUT ${TILERS}
  COMMAND ${PYTHON} -m tilecore export --plugin ops/__init__.py --hw board.toml
          --config-file tilecore.toml --cases cases.jsonl --out ${GENERATED}
  COMMAND ${CMAKE_COMMAND} -E touch ${TILERS}
  DEPENDS ops/__init__.py board.toml tilecore.toml cases.jsonl
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  VERBATIM)

add_library(tilers STATIC ${TILERS})
target_include_directories(tilers PUBLIC ${GENERATED})
target_compile_options(tilers PRIVATE -Wall -Wextra -Werror -ffp-contract=off)

add_executable(tiling_test host/tiling_test.cpp)
target_link_libraries(tiling_test PRIVATE tilers)

enable_testing()
add_test(NAME host_tiling COMMAND tiling_test)
add_test(NAME simulated_kernels COMMAND ${PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/check_tilings.py)

# From numpy to an operator's folder, whose host and kernels then run on the emulator.
add_test(NAME generated_operator
  COMMAND ${PYTHON} -m tilecore generate --plugin ops/__init__.py --cases operator_cases.jsonl
          --out ${CMAKE_CURRENT_BINARY_DIR}/ops --max-kernels 1 --verify
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
