"""Prints where a Python keeps its files. It runs in that Python, which may be as old as 3.9."""

import importlib.util
import json
import os
import site
import sys

print(
    json.dumps(
        {
            "program": os.path.realpath(sys.executable),
            "version": ".".join(map(str, sys.version_info[:3])),
            "prefix": sys.prefix,
            "base_prefix": sys.base_prefix,
            "stdlib": os.path.dirname(os.__file__),
            "sites": [*site.getsitepackages(), site.getusersitepackages()],
            "path": [each for each in sys.path if each and os.path.isdir(each)],
            "cache_tag": sys.implementation.cache_tag,
            "magic": importlib.util.MAGIC_NUMBER.hex(),
        }
    )
)
