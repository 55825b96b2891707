import pytest

from host.build.xcubeai import check_st_network, st_network
from model.bundle import Bundle
from model.errors import EarmarkError

LIBRARY = "NetworkRuntime910_CM4_GCC.a"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode("cp1252"))


def network_files(headers, sources=None, name="network", macros=""):
    """As saved on Windows, with CRLF and a copyright sign."""
    header = f"/* © */\r\n{macros}ai_{name}_create_and_init();\r\nai_{name}_run();\r\n"
    sources = sources or headers
    return {
        f"{headers}/{name}.h": header,
        f"{headers}/{name}_data.h": "",
        **{f"{sources}/{name}{part}.c": "" for part in ("", "_data", "_data_params")},
        f"{sources}/app_x-cube-ai.c": "",
    }


def runtime_files(folder, library=LIBRARY):
    return {f"{folder}/Inc/ai_platform.h": "", f"{folder}/Lib/{library}": ""}


MIDDLEWARE = runtime_files("Middlewares/ST/AI")


@pytest.mark.parametrize(
    ("files", "given"),
    [
        (network_files("X-CUBE-AI/App") | network_files(".ai/output") | MIDDLEWARE, "."),
        (network_files("X-CUBE-AI/App") | MIDDLEWARE, "X-CUBE-AI/App"),
        (network_files("Inc", "Src") | MIDDLEWARE, "."),
        (network_files(".") | runtime_files("."), "."),
    ],
    ids=["project", "its App folder", "basic project", "stedgeai output"],
)
def test_the_network_and_its_runtime_are_found(tmp_path, files, given):
    project = tmp_path / "my [project]"
    write(project, files)
    network = st_network(project / given)
    sources = {name for name in network.files if name.endswith(".c")}
    assert sources == {"network.c", "network_data.c", "network_data_params.c"}
    assert [path.name for path in network.libraries] == [LIBRARY]
    assert (network.include_folders[0] / "ai_platform.h").is_file()


def test_the_library_for_the_m4_and_gcc_is_picked_from_an_installation(tmp_path):
    wanted = f"AI/Lib/GCC/ARMCortexM4/{LIBRARY}"
    others = ["GCC/ARMCortexM7/NetworkRuntime910_CM7_GCC.a", "ABI2.1/ARMCortexM4/NetworkRuntime910_CM4_IAR.a"]
    write(tmp_path, network_files("out") | runtime_files("AI", others[0]) | runtime_files("AI", others[1]))
    write(tmp_path, {wanted: ""})
    assert st_network(tmp_path / "out", tmp_path / "AI").libraries == [tmp_path / wanted]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "is not a folder"),
        (MIDDLEWARE, "no generated network"),
        (network_files("App") | network_files("App", name="other") | MIDDLEWARE, "several networks"),
        (network_files("App", "elsewhere") | MIDDLEWARE, "network.c is missing"),
        (network_files("App") | MIDDLEWARE | {"App/network.h": "ai_network_run();"}, "7.1 or later"),
        (network_files("App"), "runtime library is not in"),
        (
            network_files(".") | runtime_files(".", "NetworkRuntime910_CM7_GCC.a"),
            "holds NetworkRuntime910_CM7",
        ),
        (network_files(".") | {f"Lib/{LIBRARY}": ""}, "headers"),
    ],
)
def test_a_folder_that_will_not_do_is_refused_with_the_cause(tmp_path, files, cause):
    write(tmp_path / "project", files)
    with pytest.raises(EarmarkError, match=cause):
        st_network(tmp_path / "project")


def test_a_network_from_another_model_is_refused(tmp_path):
    bundle = Bundle.load("esc10")
    settings = bundle.settings

    def check(frames, labels):
        macros = (
            f"#define AI_OTHER_IN_1_SIZE      ({frames} * {settings.front_end.bands})\r\n"
            f"#define AI_OTHER_OUT_{settings.probabilities_output + 1}_SIZE (({labels}))\r\n"
        )
        write(tmp_path, network_files(".", name="other", macros=macros) | runtime_files("."))
        check_st_network(st_network(tmp_path), bundle)

    check(settings.window_frames, len(settings.labels))
    with pytest.raises(EarmarkError, match=f"input of ST's network has {settings.front_end.bands} values"):
        check(1, len(settings.labels))
    with pytest.raises(EarmarkError, match="output of ST's network has 99 values"):
        check(settings.window_frames, 99)
