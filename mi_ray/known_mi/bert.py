"""Sentence embeddings from a Hugging Face model, computed once per node."""

import hashlib
import json
import logging
from pathlib import Path

import numpy as np
import torch

from mi_ray.data.cache.building import cache_root, file_stamps
from mi_ray.errors import InputError
from mi_ray.known_mi.text import require_transformers

VERSION = 1  # raise it whenever the same texts and model would give other vectors
MOST_TOKENS = 512
BATCH = 16
logger = logging.getLogger("mi_ray")


def embed(texts: list[str], model: str, device: torch.device, revision: str | None = None) -> np.ndarray:
    """float32 (N, D): the mean of each text's last hidden states. `revision` is a Hub model's commit."""
    from filelock import FileLock

    local_files = file_stamps(sorted(Path(model).glob("*")))
    inputs = json.dumps([VERSION, model, revision, local_files, texts])
    digest = hashlib.sha256(inputs.encode()).hexdigest()[:20]
    file = cache_root() / "text" / f"{digest}.npy"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_suffix(".lock")):
            try:
                return np.load(file)
            except (OSError, ValueError, EOFError):  # missing, or cut short by a killed process
                vectors = _through_model(texts, model, device, revision)
                np.save(file, vectors)
                return vectors
    except OSError as error:
        raise InputError(
            f"Cannot write the cache in {cache_root()}: {error.strerror or error}. "
            "Set MI_RAY_CACHE to a writable folder."
        ) from error


def _through_model(texts: list[str], name: str, device: torch.device, revision: str | None) -> np.ndarray:
    require_transformers()
    from transformers import AutoModel, AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=False)
        model = AutoModel.from_pretrained(name, revision=revision, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"data.text_model={name!r} could not be loaded: {str(error).splitlines()[0]} "
            "Name a Hugging Face model or folder, or give data.text a file of embeddings."
        ) from None
    model = model.float().to(device).eval()
    logger.warning("Embedding %s texts with %s. Later trials on this node reuse them.", len(texts), name)
    limit = min(
        MOST_TOKENS, tokenizer.model_max_length, getattr(model.config, "max_position_embeddings", 512)
    )
    order = np.argsort([len(text) for text in texts], kind="stable")  # like lengths together pad least
    parts = []
    for start in range(0, len(texts), BATCH):
        batch = [texts[row] for row in order[start : start + BATCH]]
        tokens = tokenizer(batch, padding=True, truncation=True, max_length=limit, return_tensors="pt").to(
            device
        )
        with torch.no_grad():
            states = model(**tokens).last_hidden_state  # (batch, tokens, D)
        is_real = tokens["attention_mask"][..., None]
        parts.append(((states * is_real).sum(1) / is_real.sum(1)).cpu())
    return torch.cat(parts).numpy()[np.argsort(order)]
