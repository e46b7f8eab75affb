import pytest

from tasks_pkg.environments import pytorch
from tasks_pkg.environments.declared import requirements
from tasks_pkg.environments.declared.script_blocks import block_of
from tasks_pkg.model.environment import Environment, Package

COMMIT = "0123456789abcdef" * 2 + "01234567"


def test_uvs_list_is_read_for_linux_and_for_one_python():
    listing = requirements.parse(
        f"""--extra-index-url https://ada:word@lab.test/simple
-e ./lib
old==1 ; python_version < '3.12'
Old==2 ; python_version >= '3.12' \\
    --hash=sha256:aa \\
    --hash=sha256:bb
windows==1 ; sys_platform == 'win32'
tool @ git+https://token@lab.test/tool@{COMMIT}#subdirectory=a
local @ file:///a%20b/local.whl
""",
        "3.12",
    )
    assert listing.packages == {
        "old": Package("2", hashes=("sha256:aa", "sha256:bb")),
        "tool": Package("", COMMIT[:12], f"git+https://lab.test/tool@{COMMIT}#subdirectory=a"),
    }
    assert listing.paths == ["./lib", "/a b/local.whl"]
    assert listing.indexes == ["https://lab.test/simple"]


@pytest.mark.parametrize(
    ("version", "backend"),
    [("2.6.0+cu126", "cu126"), ("2.6.0+rocm6.2.4", "rocm6.2.4"), ("2.6.0", None)],
)
def test_a_build_of_pytorch_names_its_index(version, backend):
    environment = Environment("3.12", {"other": Package("1+cpu"), "torch": Package(version)})
    assert pytorch.backend_in(requirements.lock_text(environment, ".")) == backend


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_scripts_block_is_found_however_it_is_saved(newline):
    source = "\ufeff# /// script\n# a = 1\n#\n# /// \nprint()".replace("\n", newline)
    assert block_of(source.encode()).split() == [b"a", b"=", b"1"]
