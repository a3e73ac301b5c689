"""A trained model, as users hold it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rejoinder.decoding.batching import answer
from rejoinder.decoding.chat import Chat
from rejoinder.decoding.context import Context, Contexts
from rejoinder.decoding.describing import described
from rejoinder.decoding.explanation import explained
from rejoinder.decoding.generation import Draft, begin
from rejoinder.decoding.options import read_options
from rejoinder.decoding.runtime import Runtime, Thread, shared_length
from rejoinder.decoding.types import Reply, Request, Result
from rejoinder.dialogue import Dialogue, Persona, read, read_persona
from rejoinder.dialogue.types import checked
from rejoinder.dialogue.writing import dialogue_line
from rejoinder.errors import RejoinderError
from rejoinder.info import ModelInfo
from rejoinder.labeling import Labeller
from rejoinder.layout import Layout
from rejoinder.phrases import Phrases
from rejoinder.recipe import Decoding

OnProgress = Callable[[int], None]


class Model:
    def __init__(
        self, name: str, info: ModelInfo, layout: Layout, runtime: Runtime, phrases: Phrases | None = None
    ) -> None:
        self.name, self.info, self.runtime = name, info, runtime
        recipe, extractor = info.recipe, None
        if recipe.keywords and recipe.keywords.mask == "extractor":
            extractor = Labeller(info.language, keyword_tool=recipe.labeling.keyword_tool).keywords
        self.contexts = Contexts(info, layout, extractor, phrases or Phrases())

    @property
    def factors(self) -> tuple[str, ...]:
        """What reaches this model's replies, and so can be dropped or shuffled."""
        return self.info.recipe.influences

    def chat(
        self,
        persona: str | Path | Sequence[str] | Persona | None = None,
        *,
        history: str | Path | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> Chat:
        """Begin a conversation, or pick up the one that `Chat.save` wrote to `history`.

        `persona` is text, a list of facts, a text file or a character card. `options` hold for every reply.
        """
        if history is None:
            return Chat(self, read_persona(persona), seed, options)
        corpus = read(file := Path(history).expanduser().resolve())
        saved, *others = corpus.dialogues
        if others:
            raise RejoinderError(f"{history} holds {len(others) + 1:,} conversations. Give a file with one.")
        speaker = saved.persona("assistant") if persona is None else read_persona(persona)
        chat = Chat(self, speaker, seed, options)
        chat.messages = saved.messages
        # Saving may replace the file only if nothing that it holds would be lost.
        if (
            file.read_bytes().strip()
            == dialogue_line(Dialogue(saved.messages, {"assistant": speaker})).encode()
        ):
            chat.file = file
        return chat

    def reply(
        self,
        dialogues: Sequence[Dialogue],
        *,
        seed: int | None = None,
        on_progress: OnProgress | None = None,
        **options: Any,
    ) -> list[Reply]:
        """The next assistant turn of each dialogue, in order. Each has its own stream of random numbers."""
        chosen = read_options(self.info, **options)
        # Before any work, so that one persona near the end of a long file does not undo it all.
        self.contexts.layout.check_personas(checked(dialogues))
        requests = [
            Request(d, len(d.messages), seed=None if seed is None else (seed, number, len(d.messages)))
            for number, d in enumerate(dialogues)
        ]
        requests = list(map(chosen.applied, requests))
        results = self.run(requests, chosen.decoding, on_progress)
        return [
            described(r.reply, q, self.info, self.runtime)
            for q, r in zip(requests, results, strict=True)
            if r.reply
        ]

    def run(
        self,
        requests: Sequence[Request],
        decoding: Decoding | None = None,
        on_progress: OnProgress | None = None,
        known: Thread | None = None,
    ) -> list[Result]:
        """Generate and score in batches. Requests on the same `Dialogue` object share its history."""
        results: dict[int, Result] = {}
        settings = decoding or self.info.recipe.decoding
        for batch in answer(self.runtime, self.contexts, requests, settings, known):
            for index, result in batch.items():
                reply = result.reply and self._explained(result.reply, requests[index], None)
                results[index] = replace(result, reply=reply)
            if on_progress:
                on_progress(len(batch))
        return [results[index] for index in range(len(requests))]

    def begin(self, thread: Thread, context: Context, decoding: Decoding) -> Draft:
        """Start one reply for `step` to write, reusing what `thread` has read. The thread is used up.

        The draft's last thread is the one to keep for the conversation's next turn.
        """
        self.runtime.rewind(thread, shared_length(thread.ids, context.unplanned))
        self.runtime.extend([thread], [context.unplanned[len(thread.ids) :]])
        return begin(self.runtime, self.contexts, [(thread, context, decoding)])[0]

    def finish(self, draft: Draft) -> Reply:
        """The draft as a reply, explained if its request asked for that."""
        reply = self.contexts.reply(draft.context, draft.forecast, draft.tokens, draft.finished)
        reply = described(reply, draft.context.request, self.info, self.runtime)
        self.runtime.keep(draft.threads[-1])
        return self._explained(reply, draft.context.request, draft.threads[-1])

    def _explained(self, reply: Reply, request: Request, known: Thread | None) -> Reply:
        if not request.explain:
            return reply
        return explained(
            reply, request, self.contexts, self.runtime, lambda asked: self.run(asked, known=known)
        )
