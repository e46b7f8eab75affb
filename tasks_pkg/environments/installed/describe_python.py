"""Describes the Python that runs this. As a script, it must suit any Python from 3.8 on."""

from __future__ import annotations

import site
import sys


def describe() -> tuple[str, str, str, list[str]]:
    """Return its minor version, platform and prefix, and its folders of packages in their order."""
    folders = [path for path in sys.path if path.endswith("-packages")]
    user_folder = site.getusersitepackages()
    if site.ENABLE_USER_SITE and user_folder not in folders:
        folders.insert(0, user_folder)  # The first install with --user will create it.
    return "{}.{}".format(*sys.version_info), sys.platform, sys.prefix, folders


if __name__ == "__main__":
    import json

    print(json.dumps(describe()))
