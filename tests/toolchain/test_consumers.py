"""Projects outside the checkout that use the library, and the command for Windows."""

import json
import os
import re
import subprocess

import pytest

from harness import ROOT, run

pytestmark = pytest.mark.full
MAIN = """#include <onnx2lite/convert.hpp>
int main() {
  const auto result = onnx2lite::convert<onnx2lite::OpSet<>, onnx2lite::Passes<>>("<html>");
  return !result && result.error().code == onnx2lite::ErrorCode::MalformedFile ? 0 : 1;
}"""
CMAKE = """cmake_minimum_required(VERSION 3.18)
project(consumer CXX)
{}
add_executable(main main.cpp)
target_link_libraries(main onnx2lite::onnx2lite)"""


def shell(command, folder, **environment):
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


@pytest.fixture
def consumer(tmp_path):
    (tmp_path / "main.cpp").write_text(MAIN)
    return tmp_path


@pytest.fixture
def prefix(tmp_path):
    shell(
        f"meson setup lib '{ROOT}' -Dcommand=false --prefix $PWD/prefix && meson install -C lib",
        tmp_path,
    )
    return tmp_path / "prefix"


def test_pkg_config(consumer, prefix):
    command = "g++ -std=c++17 $(pkg-config --cflags onnx2lite) main.cpp && ./a.out"
    shell(command, consumer, PKG_CONFIG_PATH=str(prefix / "share" / "pkgconfig"))


def test_cmake_package(consumer, prefix):
    (consumer / "CMakeLists.txt").write_text(CMAKE.format("find_package(onnx2lite 0.1 REQUIRED)"))
    shell(f"cmake -GNinja -B b -DCMAKE_PREFIX_PATH='{prefix}' && ninja -C b && b/main", consumer)


def test_cmake_fetch_content(consumer):
    fetch = f'include(FetchContent)\nFetchContent_Declare(onnx2lite SOURCE_DIR "{ROOT}")\nFetchContent_MakeAvailable(onnx2lite)'
    (consumer / "CMakeLists.txt").write_text(CMAKE.format(fetch))
    shell("cmake -GNinja -B b && ninja -C b && b/main", consumer)


def test_meson_subproject(consumer):
    (consumer / "subprojects").mkdir()
    (consumer / "subprojects" / "onnx2lite").symlink_to(ROOT)
    (
        consumer / "meson.build"
    ).write_text("""project('consumer', 'cpp', default_options: ['cpp_std=c++17'])
        executable('main', 'main.cpp', dependencies: dependency('onnx2lite', fallback: 'onnx2lite'))""")
    shell("meson setup b && ninja -C b && b/main", consumer)


@pytest.mark.parametrize(
    ("folder", "system"),
    [
        (
            ROOT,
            "set(ESP_PLATFORM 1)\nmacro(idf_component_register key folder)\ntarget_include_directories(main PRIVATE ${folder})\nendmacro()",
        ),
        (
            ROOT / "zephyr",
            "set(CONFIG_ONNX2LITE 1)\nmacro(zephyr_include_directories folder)\ntarget_include_directories(main PRIVATE ${folder})\nendmacro()",
        ),
    ],
    ids=["ESP-IDF", "Zephyr"],
)
def test_an_embedded_build_system_finds_the_header(folder, system, consumer):
    (consumer / "main.cpp").write_text(MAIN.replace("convert.hpp", "onnx2lite.hpp"))
    start = (
        "cmake_minimum_required(VERSION 3.18)\nproject(consumer CXX)\nadd_executable(main main.cpp)"
    )
    (consumer / "CMakeLists.txt").write_text(f'{start}\n{system}\nadd_subdirectory("{folder}" lib)')
    shell("cmake -GNinja -B b && ninja -C b && b/main", consumer)


def test_the_manifests_have_the_version_of_the_command():
    version = run("--version").stdout.split()[1]
    manifest = json.loads((ROOT / "library.json").read_text())
    assert (ROOT / manifest["build"]["includeDir"] / manifest["headers"]).exists()
    assert manifest["version"] == version
    assert f'version: "{version}"' in (ROOT / "idf_component.yml").read_text()
    assert f"version: '{version}'" in (ROOT / "meson.build").read_text()


def test_the_manifests_ship_the_single_header_and_name_what_it_needs():
    """ESP-IDF's component manager starts from all files, so the rest must be excluded."""
    component = (ROOT / "idf_component.yml").read_text()
    assert 'exclude: ["**/*"]' in component
    patterns = re.search(r"include: \[(.*)\]", component)[1].replace('"', "").split(", ")
    shipped = {path for pattern in patterns for path in ROOT.glob(pattern) if path.is_file()}
    assert {ROOT / "CMakeLists.txt", ROOT / "single_include/onnx2lite/onnx2lite.hpp"} <= shipped
    assert all(path.parent == ROOT or "single_include" in path.parts for path in shipped)

    manifest = json.loads((ROOT / "library.json").read_text())
    (dependency,) = manifest["dependencies"]
    assert manifest["build"]["flags"].startswith(f"-I../{dependency['name']}/")
    assert "!STD_CPP98 && !STD_CPP11 && !STD_CPP14" in (ROOT / "zephyr" / "Kconfig").read_text()


def test_the_command_compiles_for_windows(tmp_path):
    """Debian has no minizip for it to link with."""
    for name in ("flatbuffers", "nlohmann", "CLI", "stb", "minizip"):
        (tmp_path / name).symlink_to(f"/usr/include/{name}")
    compiler = "x86_64-w64-mingw32-g++-posix -std=c++17 -municode -fsyntax-only -I. -Istb -Iminizip"
    sources = sorted((ROOT / "tools" / "command").glob("*.cpp"))
    (tmp_path / "all.cpp").write_text("".join(f'#include "{path}"\n' for path in sources))
    shell(f"{compiler} -I'{ROOT}/include' all.cpp", tmp_path)
