"""What a frozen sequence-to-sequence model, such as COMET-ATOMIC-2020, infers about a speaker."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rejoinder.labeling.frozen import FrozenModel

COGNITIVE = ("xIntent", "xNeed", "xWant", "xEffect")
RELATIONS = (*COGNITIVE, "xReact")
# The model reads the start of a long text, and the relation must not be cut off.
_CHARACTERS = 400


class Commonsense(FrozenModel):
    def __init__(self, name: str) -> None:
        super().__init__(name, "--set baseline.commonsense=NAME")
        self.width = self.config.hidden_size

    def infer(self, texts: Sequence[str], persist: bool) -> np.ndarray:
        """[texts, relations, width]: the last decoder layer's state at the first position."""
        queries = [f"{text[:_CHARACTERS]} {relation} [GEN]" for text in texts for relation in RELATIONS]
        return self._vectors(queries, persist).reshape(len(texts), len(RELATIONS), self.width)

    def _load(self) -> Any:
        from transformers import AutoModel

        def begun(model: Any, _: Any, inputs: dict[str, Tensor]) -> tuple[tuple[()], dict[str, Tensor]]:
            start = torch.full((len(inputs["input_ids"]), 1), model.config.decoder_start_token_id)
            return (), inputs | {"decoder_input_ids": start}

        if not self.config.is_encoder_decoder:
            raise ValueError("it is not a sequence-to-sequence model")
        model = AutoModel.from_pretrained(self.name, trust_remote_code=False)
        model.register_forward_pre_hook(begun, with_kwargs=True)
        return model

    def _pool(self, output: Any, mask: Tensor) -> Tensor:
        return output.last_hidden_state[:, 0]
