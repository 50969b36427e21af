"""Convert a Llama or SmolLM3 model from safetensors to one quantized GGUF file, with no PyTorch."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from fleet.types.errors import FleetError
from fleet.types.messages import Json

_STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_BLOCK = 32
_ARCHITECTURES = {"llama": gguf.MODEL_ARCH.LLAMA, "smollm3": gguf.MODEL_ARCH.SMOLLM3}
# Larger models keep their quality at 4 bits and run twice as fast. Smaller ones need 8.
FOUR_BITS_FROM_PARAMETERS = 2_000_000_000
_KEPT_AT_EIGHT_BITS = ("token_embd.weight", "output.weight")

# llama.cpp identifies a pre-tokenizer by name only. These are its names, by the tokenizer's steps.
_PRE_TOKENIZERS = {("ByteLevel",): "gpt-2", ("Digits", "ByteLevel"): "smollm"}
_SMOLLM3_PRE_TOKENIZER = "llama-bpe"
_USE_A_GGUF = "Name a GGUF version of it instead: local:owner/repo-GGUF or local:/path/to/model.gguf."


@dataclass(frozen=True, slots=True)
class ModelMetadata:
    """A model's config.json, tokenizer.json and tokenizer_config.json."""

    config: Json
    tokenizer: Json
    tokenizer_config: Json

    @property
    def architecture(self) -> str:
        return str(self.config.get("model_type"))

    @property
    def pre_tokenizer(self) -> str | None:
        if self.architecture == "smollm3":
            return _SMOLLM3_PRE_TOKENIZER
        step = self.tokenizer.get("pre_tokenizer") or {}
        return _PRE_TOKENIZERS.get(tuple(each.get("type") for each in step.get("pretokenizers", [step])))

    def check(self, name: str) -> None:
        """Refuse what would convert to a model that writes nonsense."""
        if self.architecture not in _ARCHITECTURES:
            why = f'its architecture is "{self.architecture}", and Fleet converts only Llama and SmolLM3'
        elif self.config.get("rope_scaling") or self.config.get("quantization_config"):
            why = "Fleet does not convert scaled positions or quantized weights"
        elif self.tokenizer.get("model", {}).get("type") != "BPE" or not self.pre_tokenizer:
            why = "Fleet converts only the byte-level tokenizers of GPT-2 and SmolLM"
        elif not isinstance(self.tokenizer_config.get("chat_template"), str):
            why = "its tokenizer_config.json has no chat template"
        else:
            return
        raise FleetError(f"cannot convert {name}: {why}. {_USE_A_GGUF}")


def convert(
    model: ModelMetadata, shards: Sequence[Path], target: Path, progress: Callable[[float], None]
) -> None:
    """Write `target`, holding one tensor in memory at a time. `progress` gets the fraction done."""
    writer = gguf.GGUFWriter(target, model.architecture)
    _describe_network(writer, model.config)
    _describe_tokenizer(writer, model)
    names = gguf.get_tensor_name_map(_ARCHITECTURES[model.architecture], model.config["num_hidden_layers"])
    tensors = {}
    for name, stored in (tensor for shard in shards for tensor in _read(shard)):
        if not name.endswith("rotary_emb.inv_freq"):
            if not (known := names.get_name(name, try_suffixes=(".weight",))):
                raise FleetError(f'cannot convert the tensor "{name}". {_USE_A_GGUF}')
            tensors[known] = stored
    four_bits = sum(stored.size for stored in tensors.values()) >= FOUR_BITS_FROM_PARAMETERS
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q4_0 if four_bits else gguf.LlamaFileType.MOSTLY_Q8_0)
    for name, stored in tensors.items():
        kind = _quantization(name, stored, four_bits)
        size = math.prod(gguf.quant_shape_to_byte_shape(stored.shape, kind))
        writer.add_tensor_info(name, stored.shape, np.dtype(np.float32), size, kind)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for done, (name, stored) in enumerate(tensors.items(), 1):
            weights = _permute_for_rope(name, _to_float32(stored), model.config)
            writer.write_tensor_data(gguf.quantize(weights, _quantization(name, stored, four_bits)))
            progress(done / len(tensors))
    finally:
        writer.close()


def _read(shard: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    data = np.memmap(shard, mode="r")
    body = 8 + int.from_bytes(bytes(data[:8]), "little")
    for name, entry in json.loads(bytes(data[8:body])).items():
        if name == "__metadata__":
            continue
        if entry["dtype"] not in _STORED_AS:
            raise FleetError(f'cannot convert the {entry["dtype"]} tensor "{name}". {_USE_A_GGUF}')
        start, end = entry["data_offsets"]
        yield name, data[body + start : body + end].view(_STORED_AS[entry["dtype"]]).reshape(entry["shape"])


def _quantization(name: str, stored: NDArray[Any], four_bits: bool) -> gguf.GGMLQuantizationType:
    if stored.ndim != 2 or stored.shape[1] % _BLOCK:
        return gguf.GGMLQuantizationType.F32
    if four_bits and name not in _KEPT_AT_EIGHT_BITS:
        return gguf.GGMLQuantizationType.Q4_0
    return gguf.GGMLQuantizationType.Q8_0


def _to_float32(stored: NDArray[Any]) -> NDArray[np.float32]:
    if stored.dtype.kind == "u":  # NumPy has no bfloat16, which is the top half of a float32.
        return (np.asarray(stored, np.uint32) << 16).view(np.float32)
    return np.asarray(stored, np.float32)


def _permute_for_rope(name: str, weights: NDArray[np.float32], config: Json) -> NDArray[np.float32]:
    """Reorder attention weights for RoPE. The hub pairs a head's two halves; llama.cpp pairs neighbours."""
    heads = {"attn_q": config["num_attention_heads"], "attn_k": _kv_heads(config)}.get(name.split(".")[-2])
    if heads is None:
        return weights
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def _kv_heads(config: Json) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _describe_network(writer: gguf.GGUFWriter, config: Json) -> None:
    head = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_kv_heads(config))
    writer.add_key_length(head)
    writer.add_value_length(head)
    writer.add_rope_dimension_count(head)
    writer.add_rope_freq_base(float((config.get("rope_parameters") or config).get("rope_theta", 10_000)))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: gguf.GGUFWriter, model: ModelMetadata) -> None:
    pieces, added = model.tokenizer["model"], model.tokenizer.get("added_tokens", [])
    ids = pieces["vocab"] | {token["content"]: token["id"] for token in added}
    tokens = [f"[PAD{number}]" for number in range(model.config["vocab_size"])]
    kinds = [gguf.TokenType.UNUSED] * len(tokens)
    for text, number in ids.items():
        tokens[number], kinds[number] = text, gguf.TokenType.NORMAL
    for token in added:
        kinds[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(str(model.pre_tokenizer))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in pieces["merges"]])
    for key, add in (("bos_token", writer.add_bos_token_id), ("eos_token", writer.add_eos_token_id)):
        if token := model.tokenizer_config.get(key):
            add(ids[token if isinstance(token, str) else token["content"]])
    writer.add_add_bos_token(bool(model.tokenizer_config.get("add_bos_token")))
    writer.add_chat_template(model.tokenizer_config["chat_template"])
