"""Tiny random checkpoints and a few dialogues, so that tests need no download."""

import json
import string

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, BertTokenizer, PreTrainedTokenizerFast

from rejoinder.decoding.model import Model
from rejoinder.decoding.torch_runtime import on_torch
from rejoinder.dialogue import Dialogue, Message, Persona
from rejoinder.info import ModelInfo
from rejoinder.model.backbone import Backbone
from rejoinder.model.network import Network
from rejoinder.recipe import load_recipe

ENGLISH = [
    ("Hello, how are you today?", "curiosity", "today"),
    ("I am tired, my horse is ill.", "sadness", "horse"),
    ("Oh no. Has the vet seen her?", "caring", "vet"),
    ("Yes, and she will be well by spring.", "joy", "spring"),
    ("What do you do for work?", "curiosity", "work"),
    ("I bake bread in a small town.", "neutral", "bread"),
    ("I love bread with honey!", "joy", "honey"),
]
CHINESE = [
    ("你好，今天天气怎么样？", "curiosity", "天气"),
    ("外面下雨了，我不想出门。", "sadness", "下雨"),
    ("那我们在家看电影吧！", "joy", "电影"),
    ("好，我用iPad买2张票。", "neutral", "iPad"),
    ("你想喝咖啡吗？", "curiosity", "咖啡"),
]
CLASSES = {
    "emotion": sorted({emotion for _, emotion, _ in ENGLISH}),
    "topic": [topic for _, _, topic in ENGLISH + CHINESE],
}


def dialogue(turns=6, offset=0, lines=ENGLISH):
    """A labelled dialogue in which both sides are learnt."""
    messages = []
    for turn in range(turns):
        text, emotion, topic = lines[(turn + offset) % len(lines)]
        labels = {"emotion": [emotion], "topic": [topic], "keywords": [topic]}
        messages.append(Message(("user", "assistant")[turn % 2], text, labels=labels))
    facts = [text for text, _, _ in lines]
    personas = {"user": Persona((facts[offset % 3],)), "assistant": Persona(tuple(facts[3:5]))}
    return Dialogue(messages, personas)


def dialogues(count=12, lines=ENGLISH):
    return [dialogue(3 + i % 4, i, lines) for i in range(count)]


def _byte_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=["<|end|>"], initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([" " + text for text, _, _ in ENGLISH], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>")


def _word_list(cdial):
    plain = string.ascii_lowercase + string.digits
    han = {c for text, _, _ in CHINESE for c in text if not c.isascii()}
    own = ["[speaker1]", "[speaker2]"] if cdial else ["[unused1]", "[unused2]", *(f"##{c}" for c in plain)]
    return [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        *own,
        *plain,
        *string.punctuation,
        *"「」⋯─",
        *sorted(han),
    ]


def build_checkpoint(folder, kind):
    """`kind` is a model type. "bert" has a Chinese vocabulary, and "cdial-TYPE" CDial-GPT's old form."""
    cdial, model_type = kind.startswith("cdial-"), kind.removeprefix("cdial-")
    folder.mkdir(parents=True)
    if cdial or kind == "bert":
        words = _word_list(cdial)
        (folder / "vocab.txt").write_text("\n".join(words), encoding="utf-8")
        size = len(words)
        if not cdial:
            BertTokenizer.from_pretrained(folder).save_pretrained(folder)
    else:
        tokenizer = _byte_tokenizer()
        tokenizer.save_pretrained(folder)
        size = len(tokenizer) + 3
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
    if model_type in ("llama", "mistral", "qwen2", "qwen3", "gemma2"):
        shape |= {"num_key_value_heads": 2, "head_dim": 8}
    ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
    positions = 513 if cdial else 256
    config = AutoConfig.for_model(
        model_type, vocab_size=size, max_position_embeddings=positions, initializer_range=0.2, **shape, **ids
    )
    config.is_decoder = True
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(config)
    if not cdial:
        model.save_pretrained(folder)
        return
    masks = {f"transformer.h.{i}.attn.bias": torch.ones(1, 1, 512, 512).tril() for i in range(2)}
    torch.save(model.state_dict() | masks, folder / "pytorch_model.bin")
    old = {"vocab_size": size, "n_positions": 513, "n_ctx": 512, "n_embd": 32, "n_layer": 2, "n_head": 4}
    (folder / "config.json").write_text(json.dumps(old))


class Tiny:
    """Packaged recipes, shrunk onto tiny checkpoints."""

    def __init__(self, root):
        self.root = root

    def checkpoint(self, kind):
        if not (self.root / kind).exists():
            build_checkpoint(self.root / kind, kind)
        return str(self.root / kind)

    def settings(self, kind="llama", **changes):
        """Changes are written with `__` for the dot."""
        encoder = self.checkpoint("bert")
        return {
            "backbone.name": self.checkpoint(kind),
            "graph": {"encoder": encoder, "encoder_zh": encoder, "width": 16, "heads": 2},
        } | {key.replace("__", "."): value for key, value in changes.items()}

    def network(self, recipe="default", kind="llama", trained=True, **changes):
        """With `trained`, weights are disturbed so that every stage has an effect."""
        recipe = load_recipe(recipe, self.settings(kind, **changes))
        classes = {factor.name: CLASSES.get(factor.name, ["yes", "no"]) for factor in recipe.label_factors}
        info = ModelInfo(
            recipe=recipe, language="zh" if kind == "bert" or "cdial" in kind else "en", classes=classes
        )
        torch.manual_seed(0)
        network = Network(info, Backbone(recipe.backbone)).eval()
        with torch.no_grad():
            for name, weights in network.trained_parameters().items() if trained else ():
                weights += 0.15 * torch.randn_like(weights) + 5 * name.endswith("from_signal.bias")
        return info, network

    def model(self, *args, **changes):
        return as_model(*self.network(*args, **changes))


def as_model(info, network):
    return Model("tiny", info, network.layout, on_torch(info, network))
