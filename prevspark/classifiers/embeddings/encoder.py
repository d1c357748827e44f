"""Embedding texts with sentence-transformers."""

import atexit
import gc
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np
import pyarrow as pa

from prevspark import progress
from prevspark.classifiers.embeddings.encoder_files import EncoderFiles
from prevspark.classifiers.embeddings.vectors import Vectors
from prevspark.exceptions import PrevsparkError

_LEAST_VERSION = 6  # earlier ones run the code in a folder without being asked
_BATCH_ON_CPU, _BATCH_ON_GPU, _BATCHES_AT_ONCE = 32, 128, 8
# The local engine's tasks are threads. A tokeniser serves one, and PyTorch takes every core.
_IN_USE = threading.Lock()
_loaded: dict[str, Any] = {}  # the latest, by digest


@dataclass(frozen=True)
class Encoder:
    files: EncoderFiles
    device: str | None = None  # by default a GPU if there is one

    @classmethod
    def named(cls, name: str) -> "Encoder":
        _require_library()
        return cls(EncoderFiles.named(name))

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Encoder":
        return cls(EncoderFiles.from_stored(stored))

    def on_gpu(self, address: str) -> "Encoder":
        """Spark numbers a machine's GPUs, and CUDA only those that this process may see."""
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        known = [address] if visible is None else visible.split(",")
        if address not in known:
            return self
        return replace(self, device=f"cuda:{address if visible is None else known.index(address)}")

    def embed(self, documents: pa.Array) -> Vectors:
        """Texts of like length go together, so that little is padded. Copies are embedded once."""
        distinct = documents.cast(pa.large_binary()).dictionary_encode()
        texts = [text.decode(errors="replace") for text in distinct.dictionary.to_pylist()]
        order = np.argsort([-len(text) for text in texts], kind="stable")
        places, found = distinct.indices.to_numpy(), []
        copies = np.bincount(places)
        with _IN_USE:
            model = self._model()
            size = _BATCH_ON_CPU if model.device.type == "cpu" else _BATCH_ON_GPU
            for at in range(0, len(texts), size * _BATCHES_AT_ONCE):
                some = order[at : at + size * _BATCHES_AT_ONCE]
                batch = [texts[each] for each in some]
                found.append(model.encode(batch, batch_size=size, show_progress_bar=False))
                progress.advance(int(copies[some].sum()))
        return np.vstack(found)[np.argsort(order)][places] if found else np.zeros((0, 0))

    def cut_short(self, texts: list[str]) -> tuple[int, int]:
        """How many of these are longer than the encoder reads, and how many tokens that is."""
        with _IN_USE:
            model = self._model()
            # A model without a window gives none, infinity or a huge number.
            if not 0 < (most := model.max_seq_length or 0) < 2**24:
                return 0, 0
            tokens = model.tokenizer(texts, truncation=True, max_length=most + 1)["input_ids"]
        return sum(len(each) > most for each in tokens), most

    def _model(self) -> Any:
        if self.files.digest not in _loaded:
            _require_library()
            folder = self.files.folder()
            from sentence_transformers import SentenceTransformer
            from transformers.utils.logging import disable_progress_bar

            disable_progress_bar()
            atexit.register(gc.unfreeze)  # PyTorch would list what workers have frozen as leaks
            _loaded.clear()
            try:
                # In single precision whatever it was stored in, so that a GPU and a CPU agree.
                _loaded[self.files.digest] = SentenceTransformer(
                    str(folder),
                    device=self.device,
                    trust_remote_code=False,
                    local_files_only=True,
                    model_kwargs={"use_safetensors": True, "dtype": "float32"},
                )
            except Exception as error:
                reason = " ".join(str(error).split())
                if "trust_remote_code" in reason:
                    reason = "it brings its own code, which prevspark does not run"
                raise PrevsparkError(
                    f"sentence-transformers cannot load {self.files} ({reason[:300]}). Choose "
                    "another, or embed the texts yourself and fit on that column."
                ) from error
        return _loaded[self.files.digest]


def _require_library() -> None:
    try:
        found = version("sentence-transformers")
    except PackageNotFoundError:
        found = None
    if found is None or int(found.partition(".")[0]) < _LEAST_VERSION:
        raise PrevsparkError(
            f"An encoder needs sentence-transformers {_LEAST_VERSION} or later, and this machine "
            f"has {found or 'none'}. Install prevspark with its extra `encoder`, on the driver "
            "and the executors."
        )
