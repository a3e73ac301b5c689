"""CoMIF's Llama3 and Llama3-ft: a language model under the prompt of its Table 7."""

from collections.abc import Sequence

from torch import Tensor

from rejoinder.baselines.base import Baseline, Reading
from rejoinder.errors import RejoinderError
from rejoinder.info import ModelInfo
from rejoinder.labeling import Labeller
from rejoinder.layout import Situation
from rejoinder.model.attention import Attend
from rejoinder.model.backbone import Backbone
from rejoinder.recipe import EMOTION, TOPIC
from rejoinder.vocabulary import LineVocabulary

_TOPICS_A_TURN = 3


class Prompted(Baseline):
    """The history's labels come from the labeller in training too, since in use there is nothing else."""

    def __init__(self, info: ModelInfo, backbone: Backbone) -> None:
        super().__init__(info, backbone)
        if not (backbone.shares_passes and isinstance(self.vocabulary, LineVocabulary)):
            raise RejoinderError(f"This baseline needs a model like Llama, not {backbone.settings.name}.")
        self.labeller = Labeller(info.language, **info.recipe.labeling.model_dump())

    def open(self, situations: Sequence[Situation], persist: bool) -> list[Reading]:
        room, readings = self.backbone.capacity * 3 // 4, []
        for text in self.prompts(situations, persist):
            ids = self.vocabulary.tokenizer.encode(
                text.encode(errors="replace").decode(), add_special_tokens=False
            )
            readings.append(Reading(self.vocabulary.begin + ids.ids[-room:]))
        return readings

    def prompts(self, situations: Sequence[Situation], persist: bool) -> list[str]:
        texts = list(dict.fromkeys(text for situation in situations for text in situation.history))
        emotions, topics = (
            dict(zip(texts, self.labeller.find(kind, texts, persist), strict=True))
            for kind in (EMOTION, TOPIC)
        )

        def prompt(situation: Situation) -> str:
            turns = zip(situation.history, situation.own, strict=True)
            raised = (topic for text in situation.history for topic in topics[text][:_TOPICS_A_TURN])
            lines = [
                "You are a chatbot with the following personas:",
                " ".join(situation.persona),
                "You need follow the above personas to chat with the user.",
                "The topic history is following:",
                ", ".join(dict.fromkeys(raised)),
                "The emotion of each utterance is following:",
                ", ".join(emotions[text][0] for text in situation.history),
                "The conversation is following:",
                *(f"{'Assistant' if own else 'User'}: {text}" for text, own in turns),
                "Assistant:",
            ]
            # A line break in a text would start a turn of its own.
            return "\n".join(" ".join(line.split()) for line in lines)

        return list(map(prompt, situations))

    def decode(self, readings: Sequence[Reading], attend: Attend) -> Tensor:
        return self.backbone.extend([r.ids for r in readings], [r.known for r in readings], attend)
