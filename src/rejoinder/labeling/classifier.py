"""Any Hugging Face text classifier as the emotion labeller."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rejoinder.errors import RejoinderError
from rejoinder.labeling.frozen import FrozenModel

if TYPE_CHECKING:
    from torch import Tensor


class HubClassifier(FrozenModel):
    """A sequence classifier by hub name or folder, such as CoMIF's `SamLowe/roberta-base-go_emotions`."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "--emotion-model")
        self.width = self.config.num_labels
        self.thresholds = {self.config.id2label[index]: 0.5 for index in range(self.width)}
        if len(self.thresholds) < self.width:
            raise RejoinderError(f"{name} has two labels of one name. Give another with --emotion-model.")

    def probabilities(self, texts: Sequence[str], persist: bool = True) -> np.ndarray:
        """[len(texts), labels], in the order of `thresholds`."""
        return self._vectors(texts, persist)

    def _load(self) -> Any:
        from transformers import AutoModelForSequenceClassification

        model, report = AutoModelForSequenceClassification.from_pretrained(
            self.name, output_loading_info=True, trust_remote_code=False
        )
        if report["missing_keys"]:
            raise RejoinderError(
                f"{self.name} has no trained classification layer, so its labels would be random. "
                "Give a text classifier with --emotion-model."
            )
        return model

    def _pool(self, output: Any, mask: "Tensor") -> "Tensor":
        independent = self.config.problem_type == "multi_label_classification" or self.width == 1
        return output.logits.sigmoid() if independent else output.logits.softmax(-1)
