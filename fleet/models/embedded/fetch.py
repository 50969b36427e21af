"""Downloading a model from the Hugging Face hub into Fleet's cache as one GGUF file, once and atomically."""

import io
import json
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import filelock
from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, list_repo_files
from tqdm import tqdm  # type: ignore[import-untyped]

from fleet.models.embedded.convert import ModelMetadata, convert
from fleet.models.embedded.settings import DEFAULT_REPO, chat_template
from fleet.types.errors import FleetError
from fleet.types.messages import Json

Notify = Callable[[str], None]

_PREFERRED_QUANTS = ("q8_0", "q6_k", "q5_k_m", "q4_k_m")
# GGUF builds by the makers of llama.cpp. They are a third of the download, and need no conversion.
_PUBLISHED = {DEFAULT_REPO: "ggml-org/SmolLM3-3B-GGUF/SmolLM3-Q4_K_M.gguf"}


def fetch(source: str, target: Path, notify: Notify) -> Path:
    """Return the GGUF file for `owner/repo` or `owner/repo/file.gguf`. A cached one needs no network."""
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(target.with_suffix(".lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        notify(f"Waiting for another process that is fetching {source}")
        lock.acquire()
    try:
        if not target.exists():
            _build(source, target, notify)
    finally:
        lock.release()
    return target


def _build(source: str, target: Path, notify: Notify) -> None:
    owner, name, *inside = (_published(source) or source).split("/")
    # The lock makes a fixed name safe, and the next try then reuses what a killed one left.
    scratch = target.with_suffix(".partial")
    repo = _Repo(f"{owner}/{name}", scratch, notify)
    if shards := [] if inside else repo.shards():
        model = ModelMetadata(*map(repo.read, ("config.json", "tokenizer.json", "tokenizer_config.json")))
        if template := chat_template(source):
            model.tokenizer_config["chat_template"] = template
        model.check(source)
        weights = repo.download(shards)
        draft = scratch / "draft.gguf"
        convert(model, weights, draft, _PercentReporter("Converting", notify, step=25))
    else:
        (draft,) = repo.download(["/".join(inside) or repo.best_gguf()])
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(target)
    shutil.rmtree(scratch)
    notify(f"Saved the model as {target} ({_size(target.stat().st_size)})")


def _published(source: str) -> str | None:
    """Return a repo's published GGUF build, if the hub serves it. A mirror may have only the original."""
    if source not in _PUBLISHED:
        return None
    repo, _, file = _PUBLISHED[source].rpartition("/")
    try:
        get_hf_file_metadata(hf_hub_url(repo, file))
    except errors.HfHubHTTPError:
        return None
    return _PUBLISHED[source]


class _Repo:
    """A repo on the hub. Files are asked for by name where possible, since not every mirror lists a repo."""

    def __init__(self, name: str, scratch: Path, notify: Notify) -> None:
        self.name = name
        self.scratch = scratch
        self.notify = notify

    def read(self, file: str) -> Json:
        return dict(json.loads(Path(hf_hub_download(self.name, file, local_dir=self.scratch)).read_bytes()))

    def shards(self) -> list[str]:
        if self._size_of("model.safetensors") is not None:
            return ["model.safetensors"]
        if self._size_of("model.safetensors.index.json") is not None:
            return sorted(set(self.read("model.safetensors.index.json")["weight_map"].values()))
        return []

    def best_gguf(self) -> str:
        files = sorted(
            file
            for file in list_repo_files(self.name)
            if file.endswith(".gguf") and "-of-" not in file and "mmproj" not in file
        )
        if not files:
            raise FleetError(
                f"{self.name} has no safetensors weights and no one-piece GGUF file. Name another."
            )
        return next(
            (file for quant in _PREFERRED_QUANTS for file in files if quant in file.lower()), files[0]
        )

    def download(self, files: Sequence[str]) -> list[Path]:
        sizes = [self._size_of(file) for file in files]
        if None in sizes:
            raise FleetError(f"{self.name} has no file {files[sizes.index(None)]}. Check the name.")
        total = sum(filter(None, sizes))
        self.notify(f"Downloading {self.name} ({_size(total)}). This happens once.")
        progress, received = _PercentReporter("Downloading", self.notify, step=10), 0

        class Bar(tqdm):  # type: ignore[misc]
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(file=io.StringIO(), total=options.get("total"))
                self.update(options.get("initial", 0))

            def update(self, n: float | None = 1) -> None:
                nonlocal received
                received += int(n or 0)
                progress(received / total)

        return [Path(hf_hub_download(self.name, f, local_dir=self.scratch, tqdm_class=Bar)) for f in files]

    def _size_of(self, file: str) -> int | None:
        """Return a file's size, or None if it is missing. A mirror may say so with only a bare 404."""
        try:
            return get_hf_file_metadata(hf_hub_url(self.name, file)).size
        except errors.HfHubHTTPError as error:
            if error.response.status_code != 404 or isinstance(error, errors.RepositoryNotFoundError):
                raise
            return None


class _PercentReporter:
    """Reports progress each time that another `step` percent is done."""

    def __init__(self, verb: str, notify: Notify, step: int) -> None:
        self.verb = verb
        self.notify = notify
        self.step = step
        self.reported = 0

    def __call__(self, fraction: float) -> None:
        percent = min(100, int(fraction * 100)) // self.step * self.step
        if percent > self.reported:
            self.reported = percent
            self.notify(f"{self.verb} the model: {percent}%")


def _size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
