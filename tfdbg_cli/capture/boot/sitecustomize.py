"""Python runs this as it starts, in every process under `tfdbg-cli record`.

Only this folder is on PYTHONPATH, so the program sees none of the packages that are installed
beside tfdbg-cli. Any Python may run it, however old, so it keeps to old syntax.
"""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
PACKAGE = os.path.dirname(os.path.dirname(HERE))


def start_recorder():  # type: () -> None
    exchange = os.environ.get("TFDBG_CLI_RECORD", "")
    if not os.path.isdir(exchange):  # The process has outlived `record`.
        return
    if sys.version_info < (3, 10):  # noqa: UP036
        with open(os.path.join(exchange, "reports"), "a") as reports:
            reports.write("old " + sys.version.split()[0] + "\n")
        return
    import importlib.util

    spec = importlib.util.spec_from_file_location("tfdbg_cli", os.path.join(PACKAGE, "__init__.py"))
    assert spec and spec.loader
    sys.modules["tfdbg_cli"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["tfdbg_cli"])
    importlib.import_module("tfdbg_cli.capture.launched").await_frameworks(exchange)


def run_the_hidden_sitecustomize():  # type: () -> None
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    try:
        start_recorder()
    finally:
        run_the_hidden_sitecustomize()
