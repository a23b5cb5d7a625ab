"""The recurrent encoder: one face, `BiRNN`, with a fast path behind it for each kind of device."""

from rclib.gru.birnn import BiRNN, encode_words, ends
from rclib.gru.cpu.ops import additive, bmm, dropout
from rclib.gru.stock import at

__all__ = ["BiRNN", "additive", "at", "bmm", "dropout", "encode_words", "ends"]
