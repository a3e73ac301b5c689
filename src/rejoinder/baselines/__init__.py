"""The papers' baselines that are not one decoder over a whole dialogue. Each reads a context anew."""

from rejoinder.baselines.base import Baseline
from rejoinder.baselines.empsoa import EmpSOA
from rejoinder.baselines.encoder_decoder import EncoderDecoder
from rejoinder.baselines.paa import PAA
from rejoinder.baselines.prompted import Prompted

BASELINES: dict[str, type[Baseline]] = {
    "empsoa": EmpSOA,
    "paa": PAA,
    "prompt": Prompted,
    "transformer-ed": EncoderDecoder,
}
