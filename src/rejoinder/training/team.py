"""The processes that train one model together, under `torchrun` or `accelerate launch`.

All of them form the same batches and take the same decisions; only the arithmetic is shared out. Every
method must therefore be called by all of them, in the same order. A lone process is a team of one.
"""

import os
from collections.abc import Iterable, Sequence
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object, parse_flag_from_env
from torch import distributed, nn

from rejoinder.dialogue.types import Dialogue, Message
from rejoinder.errors import RejoinderError
from rejoinder.labeling import Labeller
from rejoinder.model.backbone import Backbone
from rejoinder.model.storage import is_sharded

T = TypeVar("T")


class Team:
    def __init__(self) -> None:
        # Accelerate joins CPU processes only if it is told that there is nothing better.
        state = PartialState(
            cpu=parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()
        )
        if state.num_processes < int(os.environ.get("WORLD_SIZE", 1)):
            raise RejoinderError(f"Several processes cannot train on {state.device}. Start only one.")
        self.device: torch.device = state.device
        self.size: int = state.num_processes
        self.rank: int = state.process_index
        self.leads, self.wait = state.is_main_process, state.wait_for_everyone

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.size]

    def each(self, value: T) -> list[T]:
        """Every process's value, in the order of their ranks."""
        return gather_object([value])

    def label(self, labeller: Labeller, messages: Iterable[Message], kinds: Sequence[str]) -> None:
        """Each process labels its share of the messages, and all get all the labels."""
        lacking = list({id(m): m for m in messages if not m.labels.keys() >= set(kinds)}.values())
        labeller.label([Dialogue(own := list(self.share(lacking)))], kinds)
        for rank, found in enumerate(self.each([message.labels for message in own])):
            for message, labels in zip(lacking[rank :: self.size], found, strict=True):
                message.labels.update(labels)

    def shard(self, backbone: Backbone, bfloat16: bool) -> None:
        """FSDP: each process keeps a part of every decoder block, and fetches the rest while it runs."""
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

        # Other backbones run once a sequence, and so not equally often in every process.
        if not backbone.shares_passes:
            raise RejoinderError(f"{backbone.settings.name} cannot be sharded. Unset training.shard.")
        body, mesh = backbone.lm.base_model, init_device_mesh(self.device.type, (self.size,))
        # Autocast's own copies of the gathered weights would all be kept for the backward pass.
        policy = MixedPrecisionPolicy(
            torch.bfloat16 if bfloat16 else None, torch.float32, cast_forward_inputs=False
        )
        for block in [m for m in body.modules() if type(m).__name__ in backbone.lm._no_split_modules]:
            # The output layer may share the embeddings' weights, and runs outside the body.
            if not any(isinstance(layer, nn.Embedding) for layer in block.modules()):
                fully_shard(block, mesh=mesh, mp_policy=policy)
        fully_shard(body, mesh=mesh, ignored_params={p for p in body.parameters() if not is_sharded(p)})

    def average_gradients(self, parameters: Iterable[nn.Parameter]) -> None:
        """FSDP has done so for sharded weights. Weights that no process used stay without a gradient."""
        if self.size == 1:
            return
        whole, pending = [p for p in parameters if not is_sharded(p)], []
        used = zip(*self.each([p.grad is not None for p in whole]), strict=True)
        for parameter, users in zip(whole, used, strict=True):
            if any(users):
                own = torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
                parameter.grad = own.div_(self.size)
                pending.append(distributed.all_reduce(own, async_op=True))
        for transfer in pending:
            transfer.wait()
