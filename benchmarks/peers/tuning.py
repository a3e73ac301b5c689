"""TRL's `SFTTrainer` with LoRA, tuned for a CPU: no padding, no recomputation, and a high learning rate."""

import time
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, TrainerCallback
from trl import SFTConfig, SFTTrainer

from rejoinder import Dialogue
from rejoinder.training.precision import uses_bfloat16

RATE, WARM_UP_STEPS = 1.5e-3, 8


def as_chat(dialogue: Dialogue) -> list[dict[str, str]]:
    system = {"role": "system", "content": " ".join(dialogue.persona("assistant").facts)}
    return [system, *({"role": m.role, "content": m.content} for m in dialogue.messages)]


class _Deadline(TrainerCallback):
    """Lowers the learning rate to zero at the deadline, as a schedule of the right length would."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self.end = seconds, time.monotonic() + seconds

    def on_pre_optimizer_step(self, args: Any, state: Any, control: Any, optimizer: Any, **_: Any) -> None:
        left = max(0.0, self.end - time.monotonic()) / self.seconds
        for group in optimizer.param_groups:
            group["lr"] = RATE * left * min(1.0, (state.global_step + 1) / WARM_UP_STEPS)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        control.should_training_stop = time.monotonic() >= self.end


def tuned(backbone: str, dialogues: Sequence[Dialogue], seconds: float) -> Any:
    """The trainer, after that long."""
    deadline = _Deadline(seconds)
    with TemporaryDirectory() as scratch:
        settings = SFTConfig(
            scratch,
            per_device_train_batch_size=1,
            gradient_checkpointing=False,
            bf16=uses_bfloat16("auto", torch.device("cpu")),
            use_cpu=True,
            learning_rate=RATE,
            save_strategy="no",
            logging_strategy="no",
            report_to=[],
            disable_tqdm=True,
        )
        trainer = SFTTrainer(
            AutoModelForCausalLM.from_pretrained(backbone, dtype=torch.float32),
            settings,
            train_dataset=Dataset.from_list([{"messages": as_chat(d)} for d in dialogues]),
            peft_config=LoraConfig(r=16, lora_alpha=16, target_modules="all-linear"),
            callbacks=[deadline],
        )
        trainer.train()
    return trainer


@torch.inference_mode()
def likelihood(trainer: Any, dialogues: Sequence[Dialogue]) -> tuple[float, int]:
    """The summed loss of the assistant's replies, each with its end token, and how many tokens they have."""
    model, tokenizer, nll, tokens = trainer.model.eval(), trainer.processing_class, 0.0, 0
    for dialogue in dialogues:
        ids, scored = [], []
        for number, turn in enumerate(as_chat(dialogue)):
            ids += tokenizer.encode(f"<|im_start|>{turn['role']}\n")
            text = tokenizer.encode(f"{turn['content']}<|im_end|>")
            scored += (
                range(len(ids), len(ids) + len(text)) if turn["role"] == "assistant" and number > 1 else ()
            )
            ids += text + tokenizer.encode("\n")
        given, places = torch.tensor(ids), torch.tensor(scored, dtype=torch.long)
        logits = model(given[None], logits_to_keep=places - 1).logits[0]
        nll += torch.nn.functional.cross_entropy(logits, given[places], reduction="sum").item()
        tokens += len(scored)
    return nll, tokens
