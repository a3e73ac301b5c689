"""The training loop: its schedule, validation, early stopping and checkpoints."""

import math
import random
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import torch
from torch.nn.utils import clip_grad_norm_

from rejoinder.console import note
from rejoinder.dialogue import Dialogue, fingerprint
from rejoinder.errors import RejoinderError
from rejoinder.grouping import fill
from rejoinder.info import CHECKPOINT_FILE, CurvePoint
from rejoinder.labeling import Labeller
from rejoinder.layout import Window
from rejoinder.model.network import Network
from rejoinder.model.storage import copy_weights, gathered, is_sharded, save_model
from rejoinder.phrases import Phrases
from rejoinder.training.baseline_objective import BaselineObjective
from rejoinder.training.batches import batches, scoring_windows
from rejoinder.training.checkpoint import RunState, restore_checkpoint, run_tensors, save_checkpoint
from rejoinder.training.data import label_kinds
from rejoinder.training.monitor import progress_bar, stop_requests
from rejoinder.training.objective import Lesson, Losses, Objective
from rejoinder.training.plans import with_plans
from rejoinder.training.precision import halve_frozen, uses_bfloat16
from rejoinder.training.shortlist import Shortlister
from rejoinder.training.team import Team

_CURVE_POINTS = 50
# What a timed run keeps back, besides its last validation, to save the model and exit.
_CLOSING_SECONDS = 5.0


class Trainer:
    """One run. `started` is when the command began, on the monotonic clock."""

    def __init__(
        self,
        state: RunState,
        network: Network,
        labeller: Labeller,
        dialogues: Sequence[Dialogue],
        valid: Sequence[Dialogue],
        folder: Path,
        started: float,
        phrases: Phrases | None = None,
    ) -> None:
        self.state, self.record, self.settings = state, state.info.training, network.recipe.training
        self.network, self.labeller, self.dialogues, self.folder = network, labeller, dialogues, folder
        self.valid = [window for dialogue in valid for window in scoring_windows(network.layout, dialogue)]
        self.started = started - self.record.seconds
        self.phrases = phrases
        self.seen = dict.fromkeys(self.record.seen)
        self.best: dict[str, torch.Tensor] = {}
        self.validation_seconds = 0.0
        self.shortlister = Shortlister(network.layout.vocabulary, dialogues, self.settings.shortlist)
        self.team = Team()
        bfloat16 = uses_bfloat16(self.settings.precision, self.team.device)
        if self.settings.shard and self.team.size > 1:
            self.team.shard(network.backbone, bfloat16)
        elif bfloat16:
            halve_frozen(network.backbone)
        network.to(self.team.device)
        self.objective = (BaselineObjective if network.baseline else Objective)(network, bfloat16)
        self.optimizer = self._optimizer()

    def _optimizer(self) -> torch.optim.Optimizer:
        """A fused step cannot mix sharded and whole weights, so they go in groups of their own."""
        groups = defaultdict(list)
        for name, parameter in self.network.trained_parameters().items():
            groups[name.startswith("backbone."), is_sharded(parameter)].append(parameter)
        own = self.settings.learning_rate
        rates = {True: own, False: self.settings.stage_learning_rate or own}
        scale = self.settings.starter_rate if self.settings.starter else 1
        peaks = [{"params": p, "peak": scale * rates[pretrained]} for (pretrained, _), p in groups.items()]
        return torch.optim.Adam(peaks, betas=(0.9, 0.98), fused=True)

    @property
    def elapsed(self) -> float:
        """By the slowest process's clock, so that all of them keep to one schedule."""
        return max(self.team.each(time.monotonic() - self.started))

    def run(self) -> bool:
        """Train, and save the best model. Returns False if the run was interrupted and can be resumed."""
        checkpoint = self.folder / CHECKPOINT_FILE
        if self.record.steps:
            self.best = restore_checkpoint(checkpoint, self.network, self.optimizer)
        else:
            self._validate()
        with stop_requests() as stop, progress_bar() as show:
            state, losses, saved = self.state, [], self.elapsed
            began, progress_then, steps_then = self.elapsed, state.progress, self.record.steps
            stream = batches(
                self.network.layout,
                self.dialogues,
                self.settings.batch_replies,
                self.record.seed,
                state.cursor,
                self.team.size,
            )
            while not self._over() and not any(self.team.each(stop.is_set())):
                epoch, progress = state.cursor.epoch, state.progress
                windows, state.cursor = next(stream)
                losses.append(self.step(windows))
                step_seconds = (self.elapsed - began) / (self.record.steps - steps_then)
                state.progress = self._progress(began, progress_then, step_seconds)
                left = (
                    (self.elapsed - began) * (1 - state.progress) / max(state.progress - progress_then, 1e-9)
                )
                show(state.progress, self.record.steps, sum(losses) / len(losses), left)
                if int(_CURVE_POINTS * state.progress) > int(_CURVE_POINTS * progress):
                    self._mark(loss=sum(losses) / len(losses))
                    losses = []
                checks = self.settings.checks
                if state.cursor.epoch > epoch or int(checks * state.progress) > int(checks * progress):
                    self._validate()
                if self.elapsed - saved >= 60 * self.settings.checkpoint_minutes and not self._over():
                    self._checkpoint()
                    saved = self.elapsed
            if not self._over():
                note("Stopping: saving a checkpoint.")
                self._checkpoint()
                if self.state.replaces_model:
                    note("The folder's earlier model stays until this run is finished.")
                else:
                    self._validate()
                    self._save()
                return False
            self._save()
        if self.team.leads:
            checkpoint.unlink(missing_ok=True)
        return True

    def _over(self) -> bool:
        return self.state.progress >= 1 or self.state.stale_checks >= self.settings.patience

    def _progress(self, began: float, progress_then: float, step_seconds: float) -> float:
        """The share of the run that is done, by whichever limit is nearest."""
        steps, minutes, cursor = self.record.limits["steps"], self.record.limits["minutes"], self.state.cursor
        epochs = cursor.epoch + (cursor.dialogue + cursor.window / cursor.windows) / len(self.dialogues)
        done = self.record.steps / steps if steps else epochs / self.settings.epochs
        if minutes:
            end = 60 * minutes - _CLOSING_SECONDS - 1.2 * self.validation_seconds - 1.5 * step_seconds
            done = max(
                done, progress_then + (1 - progress_then) * (self.elapsed - began) / max(end - began, 1e-9)
            )
        return min(max(done, self.state.progress), 1.0)

    def step(self, windows: list[Window]) -> float:
        """Learn from one batch, and return its mean loss on a reply token."""
        self._label(windows)
        layout, recipe = self.network.layout, self.network.recipe
        self._seed("batch")
        windows = [with_plans(window, layout, recipe, self.state.label_counts) for window in windows]
        # The keyword mask moves from the labels to the model's own over the first half of the run.
        taught = bool(torch.rand(()) > 2 * self.state.progress)
        lesson = Lesson(windows, taught, self.shortlister(windows), self.state.produced)
        self._seed(f"dropout {self.team.rank}")
        self.objective.train()
        losses = self._losses(lesson)
        (losses.total * self.team.size).backward()
        self.team.average_gradients(self.network.trained_parameters().values())
        scale = min(1.0, (self.record.steps + 1) / self.settings.warmup_steps)
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * scale * (1 - self.state.progress if self.settings.decay else 1)
            # Clipped apart, so that the stages' large early gradients do not shrink the backbone's.
            if not math.isfinite(losses.nll + gathered(clip_grad_norm_(group["params"], 1.0))):
                raise RejoinderError(
                    f"The loss stopped being a number at step {self.record.steps + 1}. Any checkpoint in "
                    f"{self.folder} is untouched. Lower training.learning_rate, and train again."
                )
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.record.steps += 1
        self._count(windows)
        for token in losses.produced:
            self.state.produced[token] = self.state.produced.get(token, 0) + 1
        return losses.nll.item() / losses.tokens

    def _seed(self, purpose: str) -> None:
        torch.manual_seed(random.Random(f"{self.record.seed} {self.record.steps} {purpose}").getrandbits(32))

    def _losses(self, lesson: Lesson) -> Losses:
        """This process's part of the total, and the whole batch's likelihood."""
        own = self.team.share(lesson.batch)
        # A process with no window of its own still runs one, for nothing, as the others wait on its shards.
        losses = self.objective(own or lesson.batch[:1], lesson)
        nlls, produced = zip(
            *self.team.each((losses.nll.item(), losses.produced) if own else (0, ())), strict=True
        )
        total, nll = losses.total * bool(own), torch.tensor(sum(nlls))
        return Losses(total, nll, lesson.tokens, losses.terms, [token for some in produced for token in some])

    def _label(self, windows: Sequence[Window]) -> None:
        """Label only what is about to be used: most of a large corpus is never reached in a short run."""
        reach = self.network.recipe.graph.turns
        needed = (
            message
            for w in windows
            for message in w.dialogue.messages[max(0, w.turns[0].index - reach) : w.turns[-1].index + 1]
        )
        self.team.label(self.labeller, needed, label_kinds(self.network.recipe))

    def _count(self, windows: Sequence[Window]) -> None:
        end, state = self.network.layout.vocabulary.end, self.state
        for window in windows:
            self.seen[fingerprint(window.dialogue)] = None
            self.record.replies += len(window.replies)
            replies = [window.dialogue.messages[turn.index] for turn in window.replies]
            place = str(replies[-1].place or window.dialogue.place)
            if window.targets[-1][-1] != end and place not in state.cut_replies:
                state.cut_replies.append(place)
            for name in self.network.classes:
                counts = state.label_counts.setdefault(name, {})
                for label in (label for reply in replies for label in reply.labels.get(name, ())):
                    counts[label] = counts.get(label, 0) + 1

    def _validate(self) -> None:
        if not self.valid:
            return
        began, nll, tokens = self.elapsed, 0.0, 0
        self.objective.eval()
        self._label(self.valid)
        with torch.no_grad():
            for windows in fill(self.valid, lambda window: len(window.ids), 512 * self.team.size):
                losses = self._losses(Lesson(windows))
                nll, tokens = nll + losses.nll.item(), tokens + losses.tokens
        self.validation_seconds = self.elapsed - began
        perplexity = math.exp(min(nll / tokens, 50))
        self._mark(perplexity=perplexity)
        improved = self.state.best is None or perplexity < self.state.best
        self.state.stale_checks = 0 if improved else self.state.stale_checks + 1
        if improved:
            self.state.best, self.best = perplexity, copy_weights(self.network)
        note(f"Step {self.record.steps}: validation perplexity {perplexity:.3f}")

    def _mark(self, loss: float | None = None, perplexity: float | None = None) -> None:
        point = CurvePoint(
            step=self.record.steps, seconds=round(self.elapsed, 1), loss=loss, perplexity=perplexity
        )
        self.record.curve.append(point)

    def _update_record(self) -> None:
        self.record.seconds, self.record.seen = round(self.elapsed, 1), list(self.seen)
        counted = {name: Counter(counts) for name, counts in self.state.label_counts.items() if counts}
        self.state.info.commonest = {name: counts.most_common(1)[0][0] for name, counts in counted.items()}

    def _checkpoint(self) -> None:
        self._update_record()
        tensors = run_tensors(self.network, self.optimizer, self.best)
        if self.team.leads:
            save_checkpoint(self.folder / CHECKPOINT_FILE, self.state, tensors)
        self.team.wait()

    def _save(self) -> None:
        self._update_record()
        weights = self.best or copy_weights(self.network)
        if self.team.leads:
            save_model(self.folder, self.state.info, weights, self.phrases)
        self.team.wait()
