"""The bare backbone as its own users run it: under its chat template, with the cache kept between turns."""

import json
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import gguf
import torch
from llama_cpp import Llama
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache

Write = Callable[[list[int]], list[int]]
"""Gives a reply's tokens, after all of a conversation's so far."""

TEMPERATURE, TOP_P = 0.5, 0.9


class Peers:
    """For a Llama with a byte-level tokenizer and the ChatML template, such as SmolLM2."""

    def __init__(self, backbone: str, reply_tokens: int, scratch: Path) -> None:
        self.tokenizer, self.reply_tokens = AutoTokenizer.from_pretrained(backbone), reply_tokens
        self.model: Any = AutoModelForCausalLM.from_pretrained(backbone, dtype=torch.float32)
        self._write_gguf(path := scratch / "backbone.gguf")
        cores = torch.get_num_threads()
        self.llama = Llama(str(path), n_ctx=4096, n_threads=cores, n_threads_batch=cores, verbose=False)

    def converse(self, write: Write, persona: Sequence[str], lines: Sequence[str]) -> list[int]:
        ids = self.tokenizer.encode(f"<|im_start|>system\n{' '.join(persona)}")
        for line in lines:
            ids += self.tokenizer.encode(
                f"<|im_end|>\n<|im_start|>user\n{line}<|im_end|>\n<|im_start|>assistant\n"
            )
            ids += write(ids)
        return ids

    def llama_cpp(self) -> Write:
        """`generate` reads only what follows the prefix that it has cached."""
        return lambda ids: list(
            islice(self.llama.generate(ids, temp=TEMPERATURE, top_p=TOP_P), self.reply_tokens)
        )

    def transformers(self) -> Write:
        cache = DynamicCache()

        def write(ids: list[int]) -> list[int]:
            given = torch.tensor([ids])
            return self.model.generate(
                given,
                attention_mask=torch.ones_like(given),
                past_key_values=cache,
                do_sample=True,
                temperature=TEMPERATURE,
                top_p=TOP_P,
                min_new_tokens=self.reply_tokens,
                max_new_tokens=self.reply_tokens,
            )[0, len(ids) :].tolist()

        return write

    def _write_gguf(self, path: Path) -> None:
        config, writer = self.model.config, gguf.GGUFWriter(path, "llama")
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_block_count(config.num_hidden_layers)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
        merges = json.loads(self.tokenizer.backend_tokenizer.to_str())["model"]["merges"]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list(self.tokenizer.convert_ids_to_tokens(list(range(config.vocab_size))))
        writer.add_token_merges([" ".join(pair) for pair in merges])
        writer.add_bos_token_id(config.bos_token_id)
        writer.add_eos_token_id(config.eos_token_id)

        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
        for name, parameter in self.model.named_parameters():
            weights, target = parameter.detach().numpy(), names.get_name(name, try_suffixes=(".weight",))
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # llama.cpp rotates neighbouring channels, where transformers rotates a head's two halves.
                halves = weights.reshape(-1, 2, config.head_dim // 2, weights.shape[1])
                weights = halves.swapaxes(1, 2).reshape(weights.shape)
            kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
            writer.add_tensor(target, gguf.quants.quantize(weights, kind), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
