"""A file store that is a folder, and hangs for as long as a file named HANG lies in $HANGING_STORE.

Its URLs are hanging://PATH. fsspec finds it through the entry point beside this file.
"""

import os
import time

from fsspec.implementations.local import LocalFileSystem


class HangingFileSystem(LocalFileSystem):
    protocol = "hanging"

    @classmethod
    def _strip_protocol(cls, path):
        return LocalFileSystem._strip_protocol(path.removeprefix("hanging://"))

    def _open(self, *args, **kwargs):
        while os.path.exists(f"{os.environ.get('HANGING_STORE')}/HANG"):
            time.sleep(0.05)
        return super()._open(*args, **kwargs)
