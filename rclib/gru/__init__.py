"""The recurrent encoder: one face, `BiRNN`, with a fast path behind it for each kind of device."""

from rclib.gru.birnn import BiRNN, ends
from rclib.gru.cpu.ops import additive, bmm, dropout

__all__ = ["BiRNN", "additive", "bmm", "dropout", "ends"]
