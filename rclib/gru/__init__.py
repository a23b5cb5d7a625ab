"""The recurrent encoder, `BiRNN`, and behind it everything that is only there for speed."""

from rclib.gru.birnn import BiRNN, encode_words, ends
from rclib.gru.cpu.ops import additive, bmm, dropout
from rclib.gru.sharing import Sharing
from rclib.gru.stock import at

__all__ = ["BiRNN", "Sharing", "additive", "at", "bmm", "dropout", "encode_words", "ends"]
