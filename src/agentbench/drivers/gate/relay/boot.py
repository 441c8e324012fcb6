"""Runs as `python3 -c`, with each of the relay's modules as two arguments: name and source."""

import sys
import types

if __name__ == "__main__":
    sys.modules["relay"] = types.ModuleType("relay")
    for name, source in zip(sys.argv[1::2], sys.argv[2::2]):  # noqa: B905
        module = sys.modules[f"relay.{name}"] = types.ModuleType(f"relay.{name}")
        module.__package__ = "relay"
        exec(compile(source, f"{name}.py", "exec"), vars(module))
    sys.modules["relay.main"].main()
