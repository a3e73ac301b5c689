"""The pretrained decoder (CoMIF's eq. 19 and 22, KAT's eq. 2): any causal model from transformers."""

from collections.abc import Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import torch
from tokenizers import models
from torch import Tensor, nn
from torch.func import functional_call
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BertTokenizer, PreTrainedConfig
from transformers.utils import cached_file

from rejoinder.errors import RejoinderError
from rejoinder.hub import loading
from rejoinder.model.attention import IMPLEMENTATION, Attend, Tree, within
from rejoinder.recipe import BackboneSettings
from rejoinder.vocabulary import LineVocabulary, Vocabulary, WordPieceVocabulary

# In these, tokens meet only in plain softmax attention, so `attend` controls all that a token sees.
# Other models run one whole sequence at a time.
_PLAIN_ATTENTION = {"bert", "gpt2", "gpt_neox", "llama", "mistral", "qwen2", "qwen3"}
_MOST_TOKENS = 4096


class Backbone(nn.Module):
    """Splits a language model into its body, from tokens to states, and its output layer."""

    def __init__(self, settings: BackboneSettings) -> None:
        super().__init__()
        with loading(settings.name, "--backbone"):
            source = {"revision": settings.revision, "trust_remote_code": False}
            config = None if settings.scratch else _read_config(settings, source)
            self.vocabulary = _read_vocabulary(settings.name, source)
            config = config or _scratch_config(settings, self.vocabulary)
            config.is_decoder = True
            self.capacity = min(
                getattr(config, "max_position_embeddings", None) or _MOST_TOKENS, _MOST_TOKENS
            )
            if "roberta" in config.model_type:
                self.capacity -= 2  # Its positions count from after the padding token's id.
            window = getattr(config, "sliding_window", None) or self.capacity
            self.shares_passes = config.model_type in _PLAIN_ATTENTION and window >= self.capacity
            options = {"attn_implementation": IMPLEMENTATION} if self.shares_passes else {}
            self.lm: Any = _read_model(settings, config, options | {"dtype": torch.float32}, source)
        lm = self.lm
        self.revision = None if Path(settings.name).is_dir() else _revision(settings.name, settings.revision)
        self.width: int = self.lm.get_output_embeddings().in_features
        self._output_layers = [
            name
            for name, layer in lm.named_children()
            if layer is not lm.base_model and list(layer.parameters())
        ]
        self.settings = settings
        self.lm.requires_grad_(settings.train == "all")
        if settings.train == "lora":
            self._add_lora(settings.lora_rank)

    @property
    def head_width(self) -> int:
        config = self.lm.config
        return getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads

    def _add_lora(self, rank: int) -> None:
        from peft import LoraConfig, inject_adapter_in_model
        from transformers.pytorch_utils import Conv1D

        layers = {n: m for n, m in self.lm.base_model.named_modules() if isinstance(m, nn.Linear | Conv1D)}
        transposed = any(isinstance(layer, Conv1D) for layer in layers.values())
        config = LoraConfig(r=rank, lora_alpha=rank, target_modules=list(layers), fan_in_fan_out=transposed)
        inject_adapter_in_model(config, self.lm.base_model)

    def merge_lora(self) -> None:
        """Fold LoRA into the weights, for inference."""
        for name, module in list(self.lm.named_modules()):
            if hasattr(module, "lora_A"):
                module.merge()
                self.lm.set_submodule(name, module.get_base_layer())

    def train(self, mode: bool = True) -> "Backbone":
        return super().train(mode and self.settings.dropout and self.settings.train != "none")

    def forward(self, sequences: Sequence[list[int]]) -> list[Tensor]:
        """The states [tokens, width] of each whole sequence."""
        return [trunk for [trunk] in self.branched([(ids, []) for ids in sequences])]

    def branched(self, trees: Sequence[Tree]) -> list[list[Tensor]]:
        """For each tree, the states of its trunk and then of each branch."""
        starts = [start for _, branches in trees for start in (0, *(start for start, _ in branches))]
        wholes = [w for trunk, bs in trees for w in (trunk, *(trunk[:start] + ids for start, ids in bs))]
        if self.shares_passes:
            sizes = [len(whole) - start for whole, start in zip(wholes, starts, strict=True)]
            states = iter(self.extend(wholes, starts, within(trees, self.lm.device)).split(sizes))
        else:
            states = (self._run([whole], [0])[start:] for whole, start in zip(wholes, starts, strict=True))
        return [list(islice(states, 1 + len(branches))) for _, branches in trees]

    def extend(self, sequences: Sequence[list[int]], known: Sequence[int], attend: Attend) -> Tensor:
        """The states of all but the first `known` tokens of each sequence, end to end, in one pass."""
        positions = [p for ids, n in zip(sequences, known, strict=True) for p in range(n, len(ids))]
        # Only a baseline's own prompt can push a long reply past the last position.
        row = self._row(positions).clamp(max=self.capacity - 1)
        return self._run(sequences, known, position_ids=row, attend=attend)

    def _run(self, sequences: Sequence[list[int]], known: Sequence[int], **inputs: Any) -> Tensor:
        def unread(rows: Sequence[list[int]]) -> Tensor:
            return self._row([value for row, n in zip(rows, known, strict=True) for value in row[n:]])

        if self.vocabulary.cdial:
            inputs["token_type_ids"] = unread([self._types(ids) for ids in sequences])
        return self.lm.base_model(input_ids=unread(sequences), use_cache=False, **inputs)[0][0]

    def _types(self, ids: list[int]) -> list[int]:
        """CDial-GPT's token types are vocabulary ids: `[CLS]`, then the marker of whoever is speaking."""
        markers = {marker[0] for marker in self.vocabulary.markers}

        def speaking(current: int, token: int) -> int:
            return token if token in markers else current

        return list(accumulate(ids, speaking))

    def _row(self, values: list[int]) -> Tensor:
        return torch.tensor([values], device=self.lm.device)

    def logits(self, states: Tensor, tokens: Tensor | None = None) -> Tensor:
        """The pretrained output layer, with whatever the architecture applies around it.

        With `tokens`, only their columns are computed.
        """
        last = set(self.lm.get_output_embeddings().parameters())
        for layer in (getattr(self.lm, name) for name in self._output_layers):
            if tokens is None:
                states = layer(states)
            else:
                rows = {name: p[tokens] for name, p in layer.named_parameters() if p in last}
                states = functional_call(layer, rows, states)
        config = self.lm.config
        scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        if scale != 1:
            states = states * scale
        if cap := getattr(config, "final_logit_softcapping", None):
            states = cap * torch.tanh(states / cap)
        return states


def _read_config(settings: BackboneSettings, source: dict[str, Any]) -> Any:
    values, _ = PreTrainedConfig.get_config_dict(settings.name, revision=settings.revision)
    # Checkpoints as old as CDial-GPT's do not name their architecture.
    if values and "model_type" not in values and settings.architecture:
        return AutoConfig.for_model(settings.architecture, **values)
    return AutoConfig.from_pretrained(settings.name, **source)


def _scratch_config(settings: BackboneSettings, vocabulary: Vocabulary) -> Any:
    assert settings.scratch is not None
    shape = {
        "n_layer": settings.scratch.layers,
        "n_embd": settings.scratch.width,
        "n_head": settings.scratch.heads,
    }
    return AutoConfig.for_model("gpt2", vocab_size=vocabulary.size, bos_token_id=0, eos_token_id=0, **shape)


def _read_model(settings: BackboneSettings, config: Any, options: Any, source: dict[str, Any]) -> Any:
    if settings.scratch:
        return AutoModelForCausalLM.from_config(config, **options)
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        settings.name, config=config, output_loading_info=True, **options, **source
    )
    lm, report = loaded
    if missing := sorted(report["missing_keys"]):
        raise RejoinderError(
            f"{settings.name}, read as {config.model_type}, lacks {len(missing)} weights, such as "
            f"{missing[0]}. Choose a language model with --backbone, or name its type with "
            "--set backbone.architecture=TYPE."
        )
    return lm


def _revision(name: str, revision: str | None) -> str | None:
    """The commit that was loaded: the hub's cache keeps each in a folder of that name."""
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    return Path(config).parent.name if isinstance(config, str) else revision


def _read_vocabulary(name: str, source: dict[str, Any]) -> Vocabulary:
    # Chinese GPTs come with BERT's kind of vocabulary, which their architecture's tokenizer cannot read.
    try:
        word_list = cached_file(name, "vocab.txt", revision=source["revision"])
    except OSError:
        word_list = None
    tokenizer: Any = (BertTokenizer if word_list else AutoTokenizer).from_pretrained(name, **source)
    backend = getattr(tokenizer, "backend_tokenizer", None)
    if backend is not None and isinstance(backend.model, models.WordPiece):
        return WordPieceVocabulary(backend)
    begin = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    if backend is None or begin is None or not backend.encode("\n", add_special_tokens=False).ids:
        raise RejoinderError(
            f"The tokenizer of {name} has no token to start a text or none to end a line. "
            "Choose another model with --backbone."
        )
    return LineVocabulary(backend, begin)
