"""Writing an exported model: the graphs, the tokenizer, and the JSON that describes them."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from rejoinder.console import progress
from rejoinder.errors import RejoinderError
from rejoinder.exporting.graphs import read_first, trace_body, trace_factors, trace_head, trace_keywords
from rejoinder.info import INFO_FILE, PHRASES_FILE, RUNTIME_FILE, ModelInfo, RuntimeInfo
from rejoinder.model.network import Network
from rejoinder.phrases import Phrases
from rejoinder.vocabulary import LineVocabulary

# A graph is one protobuf message, which holds 2 GB at most.
_MOST_WEIGHTS = 1_200_000_000


def obstacle(network: Network) -> str | None:
    """Why the network cannot be exported, if it cannot."""
    backbone, config = network.backbone, network.backbone.lm.config
    if network.baseline:
        return "baselines are not supported"
    if backbone.vocabulary.cdial:
        return "CDial-GPT's token types are not supported"
    if not backbone.shares_passes:
        return f"{config.model_type} backbones are not supported"
    if backbone.head_width % 8:
        return "the backbone's head width is not a multiple of 8"
    if sum(weights.numel() for weights in backbone.parameters()) > _MOST_WEIGHTS:
        return f"the backbone has over {_MOST_WEIGHTS / 1e9:g} billion weights"
    return None


def write_export(info: ModelInfo, network: Network, phrases: Phrases, folder: Path) -> None:
    """Make `folder`, which may exist if it is empty, whole or not at all. The network is used up."""
    if reason := obstacle(network):
        raise RejoinderError(f"This model cannot be exported: {reason}. It runs on torch.")
    backbone, vocabulary = network.backbone, network.backbone.vocabulary
    backbone.merge_lora()
    network.eval().requires_grad_(False)
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A folder that exists may be a mount or the working directory, which cannot be replaced.
    beside = folder if folder.exists() else folder.parent
    with TemporaryDirectory(prefix=".partial-", dir=beside) as parent, progress() as display:
        (scratch := Path(parent, "model")).mkdir()
        for trace in display.track(
            [read_first, trace_body, trace_head, trace_factors, trace_keywords], description="Exporting"
        ):
            trace(network, scratch)
        vocabulary.tokenizer.save(str(scratch / "tokenizer.json"))
        (scratch / PHRASES_FILE).write_bytes(phrases.to_bytes())
        begin = vocabulary.begin[0] if isinstance(vocabulary, LineVocabulary) else None
        runtime = RuntimeInfo(capacity=backbone.capacity, begin=begin)
        (scratch / RUNTIME_FILE).write_text(runtime.model_dump_json(indent=1), encoding="utf-8")
        (scratch / INFO_FILE).write_text(info.model_dump_json(indent=1), encoding="utf-8")
        for file in scratch.iterdir():
            # The libraries write weights for their owner alone, and a server may run as another user.
            shutil.copymode(scratch / INFO_FILE, file)
        if not folder.exists():
            scratch.rename(folder)
            return
        for file in sorted(scratch.iterdir(), key=lambda path: path.name == INFO_FILE):
            file.rename(folder / file.name)
