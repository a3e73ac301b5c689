"""A conversation with a model."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rejoinder.decoding.generation import step
from rejoinder.decoding.options import combined, read_options
from rejoinder.decoding.types import Reply, Request
from rejoinder.dialogue import write
from rejoinder.dialogue.types import Dialogue, Message, Persona, checked
from rejoinder.errors import RejoinderError
from rejoinder.files import check_output

if TYPE_CHECKING:
    from rejoinder.decoding.model import Model


class Chat:
    """Keeps the history, and the keys and values of as much of it as the next reply can reuse.

    `messages` and `options` may be edited freely: a reply depends on them alone, never on what is cached.
    """

    def __init__(self, model: "Model", persona: Persona, seed: int | None, options: dict[str, Any]) -> None:
        # Refuses now, not at the first reply, a persona that cannot fit and an unknown option.
        model.contexts.layout.prompt(persona)
        read_options(model.info, **options)
        self.model, self.persona, self.seed, self.options = model, persona, seed, options
        self._thread = model.runtime.new()
        self.reset()

    def reset(self) -> None:
        """Start over, with the persona's greeting if it has one."""
        self.messages = [Message("assistant", self.persona.greeting)] if self.persona.greeting else []
        self.last: Reply | None = None
        self.file: Path | None = None  # A new conversation must not replace the saved one unasked.

    def reply(self, text: str | None = None, **options: Any) -> Reply:
        """Answer `text`, or without it speak next. `options`, such as `emotion`, are for this reply only."""
        for _ in self.stream(text, **options):
            pass
        assert self.last is not None
        return self.last

    def stream(self, text: str | None = None, **options: Any) -> Iterator[str]:
        """As `reply`, in pieces; `last` then holds the whole. A stream left unfinished changes nothing."""
        if text is not None and not (isinstance(text, str) and text.strip()):
            raise RejoinderError("A message must be some text. To let the character speak next, pass none.")
        chosen = read_options(self.model.info, **combined(self.options, options))
        said = [] if text is None else [Message("user", text)]
        [dialogue] = checked([Dialogue(self.messages + said, {"assistant": self.persona})])
        turn = len(dialogue.messages)
        request = Request(dialogue, turn, seed=None if self.seed is None else (self.seed, 0, turn))

        # The thread is taken for the length of the reply, so that another stream cannot move it.
        thread, self._thread = self._thread, self.model.runtime.new()
        draft = self.model.begin(thread, self.model.contexts.build(chosen.applied(request)), chosen.decoding)
        while not draft.done:
            given = len(draft.tokens)
            step(self.model.runtime, [draft])
            yield from (token.text for token in draft.tokens[given:] if token.text)
        self._thread, self.last = draft.threads[-1], self.model.finish(draft)
        self.messages += [*said, Message("assistant", draft.text)]

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the persona and the messages as one dialogue, for `Model.chat(history=path)` or for training.

        Only the file that this chat last came from or went to is replaced without `overwrite`.
        """
        if not self.messages:
            raise RejoinderError("Nothing has been said yet, so there is nothing to save.")
        file = Path(path).expanduser().resolve()
        if file.exists() and not overwrite and file != self.file:
            raise RejoinderError(f"{path} exists, and is not this chat's own file. Choose another name.")
        check_output(file, overwrite=True)
        write([Dialogue(self.messages, {"assistant": self.persona})], file)
        self.file = file
