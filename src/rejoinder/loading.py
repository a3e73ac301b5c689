"""Opening a model on the best runtime for it, and exporting it. Torch is imported only where it is needed."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from rejoinder.console import note
from rejoinder.decoding.model import Model
from rejoinder.errors import RejoinderError
from rejoinder.info import INFO_FILE, RUNTIME_FILE, RUNTIME_FORMAT, STARTER, WEIGHTS_FILE, read_info
from rejoinder.labeling.cache import cache_folder
from rejoinder.phrases import Phrases

RUNTIMES = ("auto", "onnx", "torch")
# A build takes a few hundred megabytes, so only those of the models opened last are kept.
_BUILDS_KEPT = 6


def load(folder: str | Path | None = None, runtime: str | None = None) -> Model:
    """Open a folder that `train` or `export` made, or with none (or "starter") the packaged model.

    `runtime` is "onnx" (8-bit, on the CPU), "torch" (float), or by default `$REJOINDER_RUNTIME` or "auto":
    ONNX, unless there is a GPU or the backbone cannot be exported.
    """
    folder, runtime = find(folder), runtime or os.environ.get("REJOINDER_RUNTIME") or "auto"
    if runtime not in RUNTIMES:
        raise RejoinderError(f"There is no runtime {runtime!r}. Choose from: {', '.join(RUNTIMES)}.")
    if not (setting := os.environ.get("REJOINDER_THREADS") or "0").isdecimal():
        raise RejoinderError(f"REJOINDER_THREADS is {setting!r}. Give a number, or unset it.")
    name, threads = _name(folder), int(setting)
    if is_exported(folder):
        if runtime == "torch":
            raise RejoinderError(f"{folder} is an exported model, which runs on ONNX Runtime alone.")
        return _on_onnx(folder, folder, threads)
    if runtime != "torch" and (build := _build_folder(folder)).exists():
        with suppress(OSError):  # The cache may be read-only.
            os.utime(build)
        try:
            return _on_onnx(folder, build, threads)
        except RejoinderError:
            shutil.rmtree(build)  # Something has damaged it, and it can be made again.

    import torch

    from rejoinder.decoding.torch_runtime import on_torch
    from rejoinder.exporting.folder import obstacle, write_export
    from rejoinder.model.storage import load_network

    info, network = load_network(folder)
    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    if runtime == "torch" or (runtime == "auto" and (device.type == "cuda" or obstacle(network))):
        return Model(name, info, network.layout, on_torch(info, network.to(device)), Phrases.load(folder))
    note(f"Preparing {name} to run fast. This happens once.")
    with FileLock(build.with_name(".lock")):
        for abandoned in build.parent.glob(".partial-*"):
            shutil.rmtree(abandoned)
        if not build.exists():
            write_export(info, network, Phrases(), build)
        for old in sorted(build.parent.glob("[!.]*"), key=lambda path: -path.stat().st_mtime)[_BUILDS_KEPT:]:
            shutil.rmtree(old)
    del network
    return _on_onnx(folder, build, threads)


def export(folder: str | Path | None, output: str | Path) -> None:
    """Write a folder that holds all of the model, and runs without torch or a download."""
    folder, output = find(folder), Path(output).expanduser()
    if is_exported(folder):
        raise RejoinderError(f"{folder} is already an exported model. Copy it as it is.")
    if output.is_file() or any(output.glob("*")):
        raise RejoinderError(f"{output} exists. Name a new or empty folder.")

    from rejoinder.exporting.folder import write_export
    from rejoinder.model.storage import load_network

    write_export(*load_network(folder), Phrases.load(folder), output)


def find(folder: str | Path | None) -> Path:
    """The model folder that a user means, checked."""
    path = Path(folder or STARTER).expanduser()
    path = STARTER if path == Path(STARTER.name) and not path.exists() else path
    read_info(path)
    return path


def is_exported(folder: Path) -> bool:
    return (folder / RUNTIME_FILE).exists() and not (folder / WEIGHTS_FILE).exists()


def _name(folder: Path) -> str:
    """A link keeps its own name, which is the one that an API client asks for."""
    return (folder if folder.is_symlink() else folder.resolve()).name


def _on_onnx(folder: Path, graphs: Path, threads: int) -> Model:
    from rejoinder.decoding.onnx_runtime import OnnxRuntime

    runtime = OnnxRuntime(info := read_info(graphs), graphs, threads)
    return Model(_name(folder), info, runtime.layout, runtime, Phrases.load(folder))


def _build_folder(folder: Path) -> Path:
    """Named by all that the build depends on. A backbone from the hub is pinned by its revision."""
    info, digest = read_info(folder), hashlib.sha256(f"{RUNTIME_FORMAT}".encode())
    digest.update((folder / INFO_FILE).read_bytes())
    local = [Path(name) for name in (info.recipe.backbone.name, info.encoder) if Path(name).is_dir()]
    for path in (*folder.glob(WEIGHTS_FILE), *sorted(file for other in local for file in other.iterdir())):
        digest.update(f"{path.stat().st_size} {path.stat().st_mtime_ns}".encode())
    return cache_folder() / "runtimes" / digest.hexdigest()[:24]
